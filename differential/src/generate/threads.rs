//! Steps that several threads take at once.

use super::{
    dice::Set,
    draft::{Draft, View},
    mix::Move,
};
use inflight_model::ThreadId;

impl Draft<'_> {
    /// A block of threads, which share queues and earlier events, and divide buffers and gates.
    pub(super) fn threads(&mut self) {
        if self.view.thread != ThreadId::MAIN {
            return;
        }
        if self
            .scenario
            .steps
            .last()
            .is_some_and(|step| step.thread != ThreadId::MAIN)
        {
            // Two blocks with no main step between them would be one.
            return self.wait();
        }
        let count = self.dice.among([2, 2, 3, 4]);
        let view = |at| View {
            thread: ThreadId::at(at),
            inherited: self.view.known,
            ..self.view.clone()
        };
        let mut views: Vec<View> = (1..=count).map(view).collect();
        let first = self.dice.below(count);
        self.deal(|at| ThreadId::at(1 + (first + at) % count));
        // The threads start together, so their first calls are the likeliest to overlap.
        let unison = self.dice.among([
            Move::Submit,
            Move::Submit,
            Move::Open,
            Move::Open,
            Move::Wait,
            Move::Probe,
        ]);
        if !self.dice.one_in(3) {
            for view in &mut views {
                self.as_thread(view, |draft| draft.make(unison));
            }
        }
        for _ in 0..count + self.dice.below(2 * self.mix.commands) {
            let turn = self.dice.below(count);
            self.as_thread(&mut views[turn], Self::any_move);
        }
        for view in &mut views {
            self.as_thread(view, |draft| draft.unblock(Set::EMPTY));
            self.view.known |= view.known;
            self.view.seen |= view.seen;
        }
        self.deal(|_| ThreadId::MAIN);
    }

    fn as_thread(&mut self, view: &mut View, act: impl FnOnce(&mut Self)) {
        std::mem::swap(&mut self.view, view);
        act(self);
        std::mem::swap(&mut self.view, view);
    }

    /// Gives each buffer and gate the owner for its position.
    fn deal(&mut self, owner: impl Fn(usize) -> ThreadId) {
        for (at, buffer) in self.buffers.iter_mut().enumerate() {
            buffer.owner = buffer.owner.map(|_| owner(at));
        }
        for (at, gate) in self.gates.iter_mut().enumerate() {
            gate.owner = owner(at);
        }
    }
}
