//! The steps of one run, and the pairs of them that are worth taking the other way round.
//!
//! This is the race detection of source-set partial-order reduction. Two steps race if they
//! conflict and nothing else orders them. To reverse them, some thread that could begin the later
//! one's past must go where the earlier one went.

use super::footprint::Footprint;
use inflight_model::{Access, ThreadId};
use inflight_races::{ClockAllocator, VectorClock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

struct Step {
    thread: ThreadId,
    /// The branch of the search that chose it, unless no other thread could go.
    branch: Option<usize>,
    moment: VectorClock,
    /// The last step up to this one that used a lock, a channel or an atomic.
    synchronised: Option<usize>,
}

/// Two steps by their positions, and the branch that chose the earlier.
#[derive(Clone, Copy)]
pub(super) struct Race {
    pub branch: usize,
    earlier: usize,
    later: usize,
}

#[derive(Default)]
pub(super) struct Trace {
    steps: Vec<Step>,
    allocator: ClockAllocator,
    latest: FxHashMap<ThreadId, usize>,
    /// For a thread that has just become able to go, the step that let it.
    enablers: FxHashMap<ThreadId, usize>,
    /// For each resource, its last write and each thread's last other uses since.
    uses: FxHashMap<u32, SmallVec<[(usize, Access); 4]>>,
}

impl Trace {
    /// The last step has let `thread` go on.
    pub fn enable(&mut self, thread: ThreadId) {
        self.enablers
            .extend(self.steps.len().checked_sub(1).map(|last| (thread, last)));
    }

    /// The position that the step in progress will have.
    pub fn next_step(&self) -> usize {
        self.steps.len()
    }

    /// The step that `thread` is taking could not be taken before `step`.
    pub fn follow(&mut self, thread: ThreadId, step: usize) {
        if step < self.steps.len() {
            self.enablers.insert(thread, step);
        }
    }

    /// A thread turns out to have blocked in its latest step. Shuttle gives no turn before an
    /// operation that blocks, so that step held an attempt, which may race with whoever got there first.
    pub fn attempt(&self, thread: ThreadId) -> Option<Race> {
        let later = *self.latest.get(&thread)?;
        let earlier = self.steps[later].synchronised?;
        let Step { branch, moment, .. } = &self.steps[earlier];
        let branch = branch.filter(|_| !moment.precedes(&self.steps[later].moment))?;
        Some(Race {
            branch,
            earlier,
            later,
        })
    }

    /// Adds a step, and returns its races.
    pub fn push(
        &mut self,
        thread: ThreadId,
        branch: Option<usize>,
        footprint: &Footprint,
    ) -> SmallVec<[Race; 2]> {
        let (at, steps) = (self.steps.len(), &self.steps);
        let mut conflicts = SmallVec::<[usize; 8]>::new();
        for (resource, access) in footprint.uses() {
            let uses = self.uses.entry(resource).or_default();
            let others = uses
                .iter()
                .filter(|(step, how)| *step < at && how.conflicts_with(access));
            conflicts.extend(others.map(|(step, _)| *step));
            uses.retain(|(step, how)| {
                let is_own = steps.get(*step).is_none_or(|step| step.thread == thread);
                access != Access::Write && !(is_own && *how == access)
            });
            uses.push((at, access));
        }
        conflicts.sort_unstable();

        let previous = self.latest.insert(thread, at);
        let mut after: SmallVec<[usize; 8]> = self.enablers.remove(&thread).into_iter().collect();
        let mut races = SmallVec::new();
        for &earlier in conflicts.iter().rev() {
            let follows = |step: &usize| steps[earlier].moment.precedes(&steps[*step].moment);
            if !after.iter().chain(&previous).any(follows) {
                after.push(earlier);
                races.extend(steps[earlier].branch.map(|branch| Race {
                    branch,
                    earlier,
                    later: at,
                }));
            }
        }
        let moment = |step: &usize| &steps[*step].moment;
        let moment = self
            .allocator
            .next(previous.as_ref().map(moment), after.iter().map(moment));
        let synchronised = footprint.synchronises().then_some(at);
        let synchronised = synchronised.or(steps.last().and_then(|step| step.synchronised));
        self.steps.push(Step {
            synchronised,
            thread,
            branch,
            moment,
        });
        races
    }

    /// The threads that could go in place of the earlier step, on the way to the later.
    pub fn initials(&self, Race { earlier, later, .. }: Race) -> impl Iterator<Item = ThreadId> {
        let raced = &self.steps[earlier];
        let mut firsts = SmallVec::<[&Step; 8]>::new();
        (earlier + 1..=later).filter_map(move |at| {
            let step = &self.steps[at];
            let follows = |other: &Step| other.moment.precedes(&step.moment);
            if at != later && follows(raced) || firsts.iter().any(|first| follows(first)) {
                return None;
            }
            firsts.push(step);
            Some(step.thread)
        })
    }
}
