//! Keeping memory allocated while commands still use it, where the API does not.

use parking_lot::Mutex;
use std::collections::VecDeque;

/// A command that touches some memory.
pub(crate) trait Use {
    /// Whether the command is known to have ended. It does not block.
    fn is_over(&self) -> bool;
}

/// The commands that may still touch one allocation.
pub(crate) struct Uses<U>(Mutex<Vec<U>>);

impl<U> Default for Uses<U> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<U: Use> Uses<U> {
    /// Short programs stay below this, so the driver sees no query that they did not make.
    const UNASKED: usize = 64;

    /// Notes a command. Those that have ended are forgotten, at a constant cost for each.
    pub(crate) fn add(&self, command: U) {
        let mut uses = self.0.lock();
        if uses.len() >= Self::UNASKED && uses.len() == uses.capacity() {
            uses.retain(|command| !command.is_over());
            let left = uses.len();
            uses.reserve(left);
        }
        uses.push(command);
    }
}

/// Allocations whose handles were dropped. Those still in use when this is dropped are leaked.
pub(crate) struct Orphans<M, U>(Mutex<VecDeque<(M, Vec<U>)>>);

impl<M, U> Default for Orphans<M, U> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<M, U: Use> Orphans<M, U> {
    /// Takes charge of `memory` until `uses` have ended.
    pub(crate) fn adopt(&self, memory: M, uses: &mut Uses<U>) {
        let uses = std::mem::take(uses.0.get_mut());
        self.0.lock().push_front((memory, uses));
    }

    /// Frees the allocations that nothing uses, and gives up after `misses` that are in use.
    pub(crate) fn sweep(&self, misses: usize, mut free: impl FnMut(M)) {
        let mut busy = Vec::new();
        while busy.len() < misses {
            let Some((memory, mut uses)) = self.0.lock().pop_front() else {
                break;
            };
            while uses.pop_if(|command| command.is_over()).is_some() {}
            if uses.is_empty() {
                free(memory);
            } else {
                busy.push((memory, uses));
            }
        }
        self.0.lock().extend(busy);
    }

    /// Whether everything was freed.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    impl Use for &Cell<bool> {
        fn is_over(&self) -> bool {
            self.get()
        }
    }

    #[test]
    fn memory_outlives_its_oldest_command_and_ended_ones_are_forgotten() {
        let (slow, quick) = (Cell::new(false), Cell::new(true));
        let (mut uses, orphans, mut freed) = (Uses::default(), Orphans::default(), Vec::new());
        uses.add(&slow);
        (0..10_000).for_each(|_| uses.add(&quick));
        assert!(uses.0.lock().len() <= 128);
        orphans.adopt('m', &mut uses);
        orphans.sweep(2, |memory| freed.push(memory));
        assert_eq!(freed, []);
        slow.set(true);
        orphans.sweep(2, |memory| freed.push(memory));
        assert_eq!(freed, ['m']);
    }
}
