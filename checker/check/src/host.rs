//! A state of the search, and what the host's steps do to it.

use super::{
    fault::{Answer, Fault},
    order::{Order, SharedOrder},
    program::Program,
};
use inflight_model::{
    CommandId, Status, Target,
    machine::{GateState, Machine, State, Step},
};
use inflight_scenario::{Action, Op};
use smallvec::SmallVec;
use std::sync::Arc;

/// Where a thread is: before a step, or inside one that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Cursor(u32);

impl Cursor {
    pub fn before(step: usize) -> Self {
        Self(2 * step as u32)
    }

    pub fn step(self) -> usize {
        self.0 as usize / 2
    }

    pub fn is_waiting(self) -> bool {
        self.0 % 2 == 1
    }
}

/// How far the host has come.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Host {
    /// While a block runs, this stays before its first step.
    main: Cursor,
    threads: Option<Box<[Cursor]>>,
}

impl Host {
    pub fn main_step(&self) -> usize {
        self.main.step()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Point {
    pub device: State,
    pub host: Host,
    pub order: SharedOrder,
}

impl Program {
    pub fn start(&self) -> Point {
        Point {
            device: State::default(),
            host: self.host_before(0),
            order: None,
        }
    }

    #[inline]
    fn host_before(&self, step: usize) -> Host {
        let start = |&first: &u32| Cursor::before(first as usize);
        Host {
            main: Cursor::before(step),
            threads: (self.block(step)).map(|block| block.firsts.iter().map(start).collect()),
        }
    }

    #[inline]
    pub fn order<'a>(&'a self, order: &'a SharedOrder) -> &'a Order {
        order.as_deref().unwrap_or(&self.order)
    }

    #[inline]
    pub fn machine<'a>(&'a self, order: &'a SharedOrder) -> Machine<'a> {
        Machine {
            contract: &self.contract,
            graph: &self.order(order).graph,
        }
    }

    /// Where each thread that has not ended is.
    #[inline]
    pub fn active(&self, host: &Host) -> impl Iterator<Item = Cursor> + Clone {
        let (cursors, end) = match (host.threads.as_deref(), self.block(host.main.step())) {
            (Some(threads), Some(block)) => (threads, block.steps.end),
            _ => (std::slice::from_ref(&host.main), self.places.len()),
        };
        let cursors = cursors.iter().copied();
        cursors.filter(move |cursor| cursor.step() < end)
    }

    /// Whether the thread of `cursor` has gone past it.
    pub fn has_passed(&self, host: &Host, cursor: Cursor) -> bool {
        let strand = self.places[cursor.step()].strand;
        match (&host.threads, strand) {
            (Some(threads), Some((block, thread)))
                if self.blocks[block as usize].steps.start == host.main.step() =>
            {
                threads[thread as usize] > cursor
            }
            _ => host.main > cursor,
        }
    }

    pub fn has_begun(&self, host: &Host, step: usize) -> bool {
        self.has_passed(host, Cursor::before(step))
    }

    /// The model's step, with the fault of a kernel that is written to fault.
    #[inline]
    pub fn as_written(&self, step: Step) -> Step {
        match step {
            Step::Finish(id)
                if matches!(
                    self.scenario.command(id).op,
                    Op::Kernel { faults: true, .. }
                ) =>
            {
                Step::Fail(id)
            }
            step => step,
        }
    }

    /// Puts `step` before those that have yet to reach its queue.
    #[inline]
    pub fn take_turn(&self, point: &mut Point, step: usize) {
        let Some(queue) = self.places[step].shared else {
            return;
        };
        let order = self.order(&point.order);
        let before = order.before(queue, step).iter().rev();
        let late = before.take_while(|&&other| !self.has_begun(&point.host, other as usize));
        if let count @ 1.. = late.count() {
            point.order = Some(Arc::new(order.overtake(self, queue, step, count)));
        }
    }

    /// What beginning `step` does to the device.
    #[inline]
    pub fn call(&self, order: &SharedOrder, device: &mut State, step: usize) {
        let machine = self.machine(order);
        match self.action(step) {
            Action::Submit(id) => machine.submit(device, id),
            Action::Open(gate) => machine.settle_gate(device, gate, GateState::Open),
            Action::Fail(gate) => machine.settle_gate(device, gate, GateState::Failed),
            action if self.flushes(action).is_some() => {
                machine.flush(device, self.order(order).unflushed(step).iter().copied());
            }
            _ => {}
        }
    }

    /// Moves a thread into a step that waits, or else on to its next step.
    #[inline]
    pub fn advance(&self, host: &mut Host, cursor: Cursor) {
        let place = self.places[cursor.step()];
        let enters = !cursor.is_waiting() && self.awaits(self.action(cursor.step())).is_some();
        let next = if enters {
            Cursor(cursor.0 + 1)
        } else {
            Cursor::before(place.next as usize)
        };
        match (&mut host.threads, place.strand) {
            (Some(threads), Some((_, thread))) => {
                threads[thread as usize] = next;
                if self.active(host).next().is_none() {
                    *host = self.host_before(next.step());
                }
            }
            _ if enters => host.main = next,
            _ => *host = self.host_before(next.step()),
        }
    }

    /// The commands that must finish before `step` returns.
    pub fn awaited<'a>(
        &'a self,
        order: &'a SharedOrder,
        step: usize,
    ) -> impl Iterator<Item = CommandId> {
        let (order, target) = (self.order(order), self.awaits(self.action(step)));
        (target.into_iter()).flat_map(move |target| order.work(step, target))
    }

    /// Whether a thread needs an event that another has yet to submit.
    #[inline]
    pub fn lacks_event(&self, host: &Host, cursor: Cursor) -> bool {
        matches!(self.action(cursor.step()), Action::Receive(id) if !self.has_begun(host, self.submissions[id.index()]))
    }

    /// Whether a thread is inside a wait that cannot return yet.
    #[inline]
    pub fn is_blocked(&self, point: &Point, cursor: Cursor) -> bool {
        let is_unfinished = |id| !point.device.phase(id).is_finished();
        cursor.is_waiting() && self.awaited(&point.order, cursor.step()).any(is_unfinished)
    }

    /// Whether a call may wait for the whole device, whatever it is about.
    pub fn may_synchronise(&self, step: usize) -> bool {
        let action = self.action(step);
        !matches!(
            action,
            Action::Wait(_) | Action::Poll(_) | Action::Stamps(_) | Action::Submit(_)
        ) && self.scenario.may_block(&self.contract, action)
    }

    /// The faults if the device does nothing more until a held command can move.
    #[inline]
    pub fn stalls(&self, point: &Point) -> impl Iterator<Item = Fault> {
        let threads = self.active(&point.host);
        let is_kept = |at: Cursor| self.is_blocked(point, at) || self.may_synchronise(at.step());
        let stalls = !self.scenario.gates.is_empty()
            && !point.device.is_lost()
            && threads.clone().all(is_kept)
            && self.held(&point.host).is_some();
        let threads = threads.take_while(move |_| stalls);
        threads.map(|at| Fault::Stall { step: at.step() })
    }

    /// The faults if no thread can ever move again.
    pub fn hangs(&self, point: &Point) -> impl Iterator<Item = Fault> {
        let steps = self.active(&point.host).map(Cursor::step);
        steps.map(|step| match self.action(step) {
            Action::Poll(_) => Fault::EndlessPoll { step },
            _ => Fault::Deadlock { step },
        })
    }

    /// What a probe of `target` at `step` may be told in the state `device`.
    pub fn answers(
        &self,
        order: &SharedOrder,
        device: &State,
        step: usize,
        target: Target,
    ) -> SmallVec<[Answer; 4]> {
        let mut work = self.order(order).work(step, target);
        let answer = match target {
            Target::Event(id) => Answer::Status(self.machine(order).status(device, id)),
            Target::Queue(_) => Answer::Empty(work.all(|id| device.phase(id).is_finished())),
        };
        let hidden = (answer == Answer::Status(Status::Running)).then_some(Status::Submitted);
        (hidden.map(Answer::Status).into_iter().chain([answer])).collect()
    }

    /// The fault of a probe that gets `answer`.
    pub fn judge(&self, step: usize, answer: Answer) -> Option<Fault> {
        let holds = match (self.action(step), answer) {
            (Action::Status(_, Some(expect)), Answer::Status(status)) => expect.holds(status),
            (Action::Empty(_, Some(expected)), Answer::Empty(is)) => is == expected,
            (_, answer) => return (!answer.is_finished()).then_some(Fault::EarlyDrop { step }),
        };
        (!holds).then_some(Fault::Expectation { step, answer })
    }
}

impl Answer {
    pub(super) fn is_finished(self) -> bool {
        match self {
            Self::Status(status) => status.is_finished(),
            Self::Empty(is) => is,
        }
    }
}
