//! The steps of one run, and the pairs of them that are worth taking the other way round.
//!
//! This is the core of dynamic partial-order reduction with source sets. Two steps are reversible
//! if they conflict and nothing else orders them. To reverse them, some thread that could begin the
//! later one's past must go where the earlier one went.

use super::footprint::{Footprint, Resource};
use inflight_model::{Access, ThreadId};
use inflight_races::SignalId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

struct Step {
    thread: ThreadId,
    /// The branch of the search that chose it, unless no other thread could go.
    branch: Option<usize>,
    /// For each thread, one more than the position of its last step that this is or follows.
    clock: SmallVec<[u32; 6]>,
}

impl Step {
    fn precedes(&self, later: &Self) -> bool {
        later.clock.get(self.thread.index()) >= self.clock.get(self.thread.index())
    }

    fn follow(&mut self, earlier: &Self) {
        (self.clock).resize(self.clock.len().max(earlier.clock.len()), 0);
        for (own, other) in self.clock.iter_mut().zip(&earlier.clock) {
            *own = (*own).max(*other);
        }
    }
}

/// Two steps by their positions, and the branch that chose the earlier.
#[derive(Clone, Copy)]
pub(super) struct Reversal {
    pub branch: usize,
    earlier: usize,
    later: usize,
}

#[derive(Default)]
pub(super) struct Steps {
    steps: Vec<Step>,
    latest: FxHashMap<ThreadId, usize>,
    /// For a thread that has just become able to go, the step that let it.
    enablers: FxHashMap<ThreadId, usize>,
    /// For each resource, its last write and each thread's last other uses since.
    uses: FxHashMap<Resource, SmallVec<[(usize, Access); 4]>>,
    /// Each thread's last step that added to a signal.
    signals: FxHashMap<SignalId, SmallVec<[usize; 2]>>,
    /// The steps whose signals the step in progress has awaited.
    awaited: SmallVec<[usize; 4]>,
}

impl Steps {
    /// The last step has let `thread` go on.
    pub fn enable(&mut self, thread: ThreadId) {
        if let Some(last) = self.steps.len().checked_sub(1) {
            self.enablers.insert(thread, last);
        }
    }

    pub fn signal(&mut self, thread: ThreadId, signal: SignalId) {
        let steps = self.signals.entry(signal).or_default();
        steps.retain(|at| self.steps.get(*at).is_some_and(|it| it.thread != thread));
        steps.push(self.steps.len());
    }

    pub fn await_signal(&mut self, signal: SignalId) {
        let steps = self.signals.get(&signal).into_iter().flatten();
        (self.awaited).extend(steps.copied().filter(|at| *at < self.steps.len()));
    }

    /// Adds a step, and returns the pairs that it ends.
    pub fn push(
        &mut self,
        thread: ThreadId,
        branch: Option<usize>,
        footprint: &Footprint,
    ) -> SmallVec<[Reversal; 2]> {
        let (later, steps) = (self.steps.len(), &self.steps);
        let mut conflicts = SmallVec::<[(usize, bool); 8]>::new();
        for (resource, access) in footprint.uses() {
            let uses = self.uses.entry(resource).or_default();
            let others = uses.iter().filter(|it| it.1.conflicts_with(access));
            conflicts.extend(others.map(|it| {
                (
                    it.0,
                    matches!(resource, Resource::Object(_) | Resource::Owners),
                )
            }));
            uses.retain(|(step, how)| {
                access != Access::Write && (steps[*step].thread, *how) != (thread, access)
            });
            uses.push((later, access));
        }
        conflicts.sort_unstable();

        let clock = SmallVec::from_elem(0, thread.index() + 1);
        let mut step = Step {
            thread,
            branch,
            clock,
        };
        let previous = self.latest.insert(thread, later);
        for earlier in previous.into_iter().chain(self.enablers.remove(&thread)) {
            step.follow(&steps[earlier]);
        }
        let mut reversals = SmallVec::new();
        for &(earlier, is_object) in conflicts.iter().rev() {
            // A lock follows the last unlock, and yet could have come before that thread's lock.
            let is_awaited = |at: &usize| !is_object && steps[earlier].precedes(&steps[*at]);
            if !steps[earlier].precedes(&step) && !self.awaited.iter().any(is_awaited) {
                step.follow(&steps[earlier]);
                reversals.extend(steps[earlier].branch.map(|branch| Reversal {
                    branch,
                    earlier,
                    later,
                }));
            }
        }
        for earlier in self.awaited.drain(..) {
            step.follow(&steps[earlier]);
        }
        step.clock[thread.index()] = later as u32 + 1;
        self.steps.push(step);
        reversals
    }

    /// The threads that could go in place of the earlier step, on the way to the later.
    pub fn initials(&self, reversal: Reversal) -> impl Iterator<Item = ThreadId> {
        let Reversal { earlier, later, .. } = reversal;
        let mut firsts = SmallVec::<[&Step; 8]>::new();
        (earlier + 1..=later).filter_map(move |at| {
            let step = &self.steps[at];
            let follows = |other: &Step| other.precedes(step);
            if at != later && follows(&self.steps[earlier]) || firsts.iter().any(|it| follows(it)) {
                return None;
            }
            firsts.push(step);
            Some(step.thread)
        })
    }
}
