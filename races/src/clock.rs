//! Points in the happens-before order.

use super::trie::Trie;
use std::collections::VecDeque;

/// A chain of clocks, each after the one before. A later one may be of another queue or thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Component(u32);

/// A position in a component.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Epoch {
    pub component: u32,
    pub count: u32,
}

/// A command, or a stretch of a host thread, with all that happened before it. Cheap to clone.
#[derive(Clone, Debug)]
pub struct VectorClock {
    pub(super) epoch: Epoch,
    past: Trie,
}

impl VectorClock {
    /// Whether this is `later`, or happens before it.
    #[inline]
    pub fn precedes(&self, later: &Self) -> bool {
        later.knows(self.epoch)
    }

    /// The component that it is in.
    pub fn component(&self) -> Component {
        Component(self.epoch.component)
    }

    /// Visits its own component, and at least each other of which it knows more than `earlier` does.
    pub fn components_since(&self, earlier: &Self, mut visit: impl FnMut(Component)) {
        visit(self.component());
        (self.past).components_since(&earlier.past, &mut |component| visit(Component(component)));
    }

    /// Its past and itself.
    pub(super) fn trie(&self) -> Trie {
        let mut clock = self.past.clone();
        clock.raise(self.epoch.component, self.epoch.count);
        clock
    }

    pub(super) fn add_to(&self, clock: &mut Trie) {
        clock.join(&self.past);
        clock.raise(self.epoch.component, self.epoch.count);
    }

    #[inline]
    pub(super) fn knows(&self, epoch: Epoch) -> bool {
        epoch.count
            <= if epoch.component == self.epoch.component {
                self.epoch.count
            } else {
                self.past.get(epoch.component)
            }
    }
}

/// The source of the clocks of one run.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClockAllocator {
    component_lengths: Vec<u32>,
    /// Clocks that began a chain. One that nothing has continued leaves its component to any later
    /// clock, so that an out-of-order queue needs only as many as it has commands at once.
    loose_ends: VecDeque<Epoch>,
    /// The clock that a chain last branched from, as a trie, for its other branches to share.
    fork: Option<(Epoch, Trie)>,
}

impl ClockAllocator {
    /// A new clock that happens after `follows` and after each of `after`.
    ///
    /// The two mean the same, but `follows` should be the previous clock of the same thread or
    /// in-order queue: continuing its component keeps clocks small. A thread needs a new clock when it
    /// learns something, and before it touches memory after having submitted a command.
    #[inline]
    pub fn next<'a>(
        &mut self,
        follows: Option<&VectorClock>,
        after: impl IntoIterator<Item = &'a VectorClock>,
    ) -> VectorClock {
        let Some(follows) = follows.filter(|clock| self.can_continue(clock.epoch)) else {
            return self.begin_chain(follows, after.into_iter());
        };
        let mut clock = VectorClock {
            epoch: self.continue_component(follows.epoch.component),
            past: follows.past.clone(),
        };
        for earlier in after {
            if !earlier.precedes(&clock) {
                earlier.add_to(&mut clock.past);
            }
        }
        clock
    }

    fn begin_chain<'a>(
        &mut self,
        follows: Option<&VectorClock>,
        mut after: impl Iterator<Item = &'a VectorClock>,
    ) -> VectorClock {
        let mut past = match follows {
            Some(follows) => self.fork_from(follows),
            None => after
                .next()
                .map(|it| self.fork_from(it))
                .unwrap_or_default(),
        };
        for earlier in after {
            if past.get(earlier.epoch.component) < earlier.epoch.count {
                earlier.add_to(&mut past);
            }
        }
        let component = self.take_loose_component(&past).unwrap_or_else(|| {
            self.component_lengths.push(0);
            self.component_lengths.len() as u32 - 1
        });
        let epoch = self.continue_component(component);
        self.loose_ends.push_back(epoch);
        VectorClock { epoch, past }
    }

    fn fork_from(&mut self, clock: &VectorClock) -> Trie {
        self.fork.take_if(|(epoch, _)| *epoch != clock.epoch);
        let fork = (self.fork).get_or_insert_with(|| (clock.epoch, clock.trie()));
        fork.1.clone()
    }

    /// Tries only the oldest loose end, which is the likeliest to be in `past`.
    fn take_loose_component(&mut self, past: &Trie) -> Option<u32> {
        let end = loop {
            let end = self.loose_ends.pop_front()?;
            if self.can_continue(end) {
                break end;
            }
        };
        if past.get(end.component) < end.count {
            self.loose_ends.push_back(end);
            return None;
        }
        Some(end.component)
    }

    #[inline]
    fn can_continue(&self, Epoch { component, count }: Epoch) -> bool {
        self.component_lengths[component as usize] == count && count < u32::MAX
    }

    #[inline]
    fn continue_component(&mut self, component: u32) -> Epoch {
        let count = &mut self.component_lengths[component as usize];
        *count += 1;
        Epoch {
            component,
            count: *count,
        }
    }
}
