//! A run's choices by the thread that made them, so that another run can repeat them while one
//! thread or command is held back.

use crate::log::Identity;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// A thread, and how many calls it has made.
pub(crate) type Position = (Identity, u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cue {
    /// The thread had a turn. The number is the turn's place in the run.
    Turn(Position),
    /// It made a choice. The number is that choice.
    Choice(Position),
}

#[derive(Clone, Default)]
pub(crate) struct Script(FxHashMap<Cue, VecDeque<u32>>);

impl Script {
    pub(super) fn of(cues: &[(Cue, u32)]) -> Self {
        let mut script = Self::default();
        for &(cue, number) in cues {
            script.0.entry(cue).or_default().push_back(number);
        }
        script
    }

    pub(super) fn peek(&self, cue: Cue) -> Option<u32> {
        self.0.get(&cue)?.front().copied()
    }

    pub(super) fn take(&mut self, cue: Cue) -> Option<u32> {
        self.0.get_mut(&cue)?.pop_front()
    }
}
