//! Why commands failed, and which errors the program has checked.

use crate::findings::{Finding, Panic};
use inflight_model::{CommandId, QueueId, backend::AsyncError};
use rustc_hash::FxHashMap;

const INJECTED: &str = "an injected fault";
pub(crate) const LOST: &str = "the device is lost (an injected fault)";

#[derive(Default)]
pub(crate) struct Errors {
    reasons: FxHashMap<CommandId, String>,
    /// The errors of host tasks that have not been taken.
    waiting: FxHashMap<QueueId, Vec<(CommandId, AsyncError)>>,
    /// Faults of kernels and panics of host tasks, and whether the program has observed each.
    panics: Vec<(CommandId, Finding, bool)>,
    /// The first command after those that the program may give up on, having observed a failure.
    checked: CommandId,
    /// How many faults have been injected.
    injected: u32,
    /// How many calls were refused because the device is lost.
    refusals: u32,
}

impl Errors {
    #[inline]
    pub fn injected(&self) -> u32 {
        self.injected
    }

    pub fn count_fault(&mut self) {
        self.injected += 1;
    }

    pub fn count_refusal(&mut self) -> u32 {
        self.refusals += 1;
        self.refusals
    }

    pub fn inject(&mut self, command: CommandId) {
        self.reasons.insert(command, INJECTED.into());
    }

    pub fn is_injected(&self, command: CommandId) -> bool {
        self.reason(command) == Some(INJECTED)
    }

    pub fn reason(&self, command: CommandId) -> Option<&str> {
        self.reasons.get(&command).map(String::as_str)
    }

    pub fn kernel_failed(&mut self, kernel: CommandId, error: AsyncError, finding: Finding) {
        self.reasons.insert(kernel, error.0);
        self.panics.push((kernel, finding, false));
    }

    pub fn task_failed(
        &mut self,
        task: CommandId,
        on: QueueId,
        error: AsyncError,
        panic: Option<Panic>,
    ) {
        self.waiting.entry(on).or_default().push((task, error));
        (self.panics).extend(panic.map(|panic| (task, Finding::Panic(panic), false)));
    }

    /// Gives the program the errors of a queue's host tasks, before it submits the command `next`.
    pub fn take(&mut self, queue: QueueId, next: CommandId) -> Vec<AsyncError> {
        let Some(errors) = self.waiting.remove(&queue) else {
            return Vec::new();
        };
        self.observe(next, |task| errors.iter().any(|it| it.0 == task));
        errors.into_iter().map(|(_, error)| error).collect()
    }

    /// The program observes a failure, before it submits the command `next`.
    pub fn observe(&mut self, next: CommandId, is_of: impl Fn(CommandId) -> bool) {
        self.checked = next;
        for (command, _, is_observed) in &mut self.panics {
            *is_observed |= is_of(*command);
        }
    }

    /// The first panic, or the first that the program never observed.
    pub fn panic(&self, only_unobserved: bool) -> Option<Finding> {
        let mut panics = self.panics.iter();
        Some(panics.find(|it| !(only_unobserved && it.2))?.1.clone())
    }

    /// The first error of a host task that the program should have checked before it ended.
    pub fn unchecked(&self) -> Option<Finding> {
        // After an injected fault, a task may pass its error on as the program may.
        let errors = self.waiting.values().flatten();
        let errors = errors.filter(|it| self.injected == 0 && it.0 >= self.checked);
        let (task, error) = errors.min_by_key(|it| it.0)?;
        Some(Finding::Unchecked(*task, error.0.clone()))
    }
}
