//! A native stream: one of the driver's in-order queues, and the commands that it has.

use super::node::{QueueKey, Slot};
use std::{collections::VecDeque, ops::Range};

pub struct Stream<Q> {
    queue: QueueKey,
    /// Made on first use, and lent out during a submission.
    native: Option<Box<Q>>,
    is_lent: bool,
    /// The most commands to leave with the driver.
    window: usize,
    /// Set when the window fills, and cleared when half of it is free again.
    is_full: bool,
    /// Those that have not been seen to finish, oldest first.
    commands: VecDeque<Slot>,
    /// The number of the oldest.
    retired: u64,
    /// While a thread waits for the stream: the last command that it must see finish.
    watched_to: Option<u64>,
}

impl<Q> Stream<Q> {
    pub fn new(queue: QueueKey, native: Option<Q>, window: usize) -> Self {
        Self {
            queue,
            native: native.map(Box::new),
            is_lent: false,
            window,
            is_full: false,
            commands: VecDeque::new(),
            retired: 0,
            watched_to: None,
        }
    }

    #[inline]
    pub fn queue(&self) -> QueueKey {
        self.queue
    }

    /// The numbers of its unfinished commands.
    #[inline]
    pub fn numbers(&self) -> Range<u64> {
        self.retired..self.retired + self.commands.len() as u64
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<Slot> {
        let index = number.checked_sub(self.retired)?;
        self.commands.get(index as usize).copied()
    }

    pub fn last(&self) -> Option<Slot> {
        self.commands.back().copied()
    }

    /// If it is full, the command whose end leaves half of the window free.
    pub fn halfway(&self) -> Option<Slot> {
        self.is_full
            .then(|| self.commands[self.commands.len() - self.window / 2 - 1])
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        !self.is_lent && !self.is_full
    }

    #[inline]
    pub fn lend(&mut self) -> Option<Box<Q>> {
        self.is_lent = true;
        self.native.take()
    }

    #[inline]
    pub fn give_back(&mut self, native: Option<Box<Q>>) {
        (self.native, self.is_lent) = (native, false);
    }

    /// Adds a command, and returns its number.
    #[inline]
    pub fn push(&mut self, slot: Slot) -> u64 {
        self.commands.push_back(slot);
        self.is_full = self.commands.len() >= self.window;
        self.numbers().end - 1
    }

    /// Forgets the oldest command.
    #[inline]
    pub fn pop(&mut self) {
        self.commands.pop_front();
        self.retired += 1;
        self.is_full &= self.commands.len() > self.window / 2;
    }

    pub fn is_watched(&self) -> bool {
        self.watched_to.is_some()
    }

    pub fn watch_to(&mut self, number: u64) {
        self.watched_to = self.watched_to.max(Some(number));
    }

    /// The next command to wait for. With none, the watch ends. It is always the oldest, since that
    /// may be asked for while the thread is blocked.
    pub fn next_watched(&mut self) -> Option<Slot> {
        self.watched_to = self.watched_to.filter(|&last| last >= self.retired);
        self.watched_to.and(self.get(self.retired))
    }
}
