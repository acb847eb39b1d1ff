//! A command's life: its start, its conditions, its work and its end.

use super::{Command, Executor, Stage};
use crate::{
    checker::HOST,
    host_function::Function,
    run::Run,
    ticket::{Point, Setting, Signal, Ticket, new_signal_id},
    work::{Condition, Progress},
};
use inflight_intercept::channel::{self, Record};
use inflight_model::{
    CommandId, Nanos,
    machine::{GateState, Step},
};
use inflight_races::{Actor, Event};
use std::{mem, time::Instant};

const HOST_FUNCTION_TIME: Nanos = Nanos::micros(10);

impl Executor {
    pub(super) fn start(&mut self, id: CommandId) {
        self.engine.apply(Step::Start(id));
        self.changes += 1;
        self.checker.monitor().apply(Event::Start(id));
        if let Some(command) = self.command(id) {
            let after = mem::take(&mut command.after);
            let ends = after.iter().filter_map(Ticket::end);
            command.time = ends.fold(command.time, |time, end| time.max(end.time));
        }
        self.test_conditions(id);
    }

    /// Opens a started command's gate if all its conditions have held, and else files it under the
    /// first that does not.
    pub(super) fn test_conditions(&mut self, id: CommandId) {
        let slot = self.engine.payload(id);
        let Some(mut command) = slot.and_then(|it| it.take_if(|it| it.gate.is_some())) else {
            return;
        };
        let mut gate = GateState::Open;
        while gate == GateState::Open
            && let Some(condition) = command.until.last()
        {
            gate = self.test(condition, &command.ticket, &mut command.time);
            if gate == GateState::Open {
                command.until.pop();
                self.changes += 1;
            }
        }
        if let Some(id) = command.gate.take_if(|_| gate != GateState::Shut) {
            self.change(|engine| engine.settle_gate(id, gate));
        }
        self.put_back(command);
    }

    fn test(&mut self, condition: &Condition, ticket: &Ticket, time: &mut Nanos) -> GateState {
        match condition {
            Condition::Set(signal) => {
                let mut state = signal.state();
                let Some(set) = &state.set else {
                    state.waiters.push(ticket.id());
                    return GateState::Shut;
                };
                let (by, signal) = (Actor::Command(ticket.id()), set.id);
                self.checker.monitor().apply(Event::Await { by, signal });
                *time = set.point.time.max(*time);
            }
            Condition::Word {
                address,
                size,
                test,
            } => match Run::new(&mut self.checker, ticket.origin(), *time)
                .poll(*address, *size, test)
            {
                Ok(true) => *time = self.clock.horizon().max(*time),
                Ok(false) => {
                    self.polling.push_back(ticket.id());
                    return GateState::Shut;
                }
                Err(_) => return GateState::Failed,
            },
        }
        GateState::Open
    }

    /// Runs a command that the model lets finish, to its end or until it has to wait.
    pub(super) fn execute(&mut self, id: CommandId) {
        let Some(mut command) = self.engine.payload(id).and_then(Option::take) else {
            return;
        };
        if let Some(function) = command.work.take_function(false) {
            // It can synchronise with any thread in ways that are not seen. So its start is ordered
            // before the host, and the host before its end.
            self.clock.advance_to(command.time);
            self.checker.order(Actor::Command(id), HOST);
            return self.hand_to_host(command, function);
        }
        let (since, waited) = match command.stage {
            Stage::Polling(Some(since)) => (Some(since), since.elapsed().into()),
            _ => (None, Nanos(0)),
        };
        let now = command.time + waited;
        let mut run = Run::new(&mut self.checker, command.ticket.origin(), now);
        let progress = command.work.perform(&mut run);
        drop(run);
        match progress.unwrap_or(Progress::Fault) {
            Progress::Done(took) if since.is_some() => {
                self.complete(&command, self.clock.horizon().max(now + took));
            }
            Progress::Done(took) => self.complete(&command, now + took),
            Progress::Fault => {
                channel::send(&Record::Lost);
                self.end(Step::Fail(id));
            }
            yields @ (Progress::Running | Progress::Spinning) => {
                let since = since.or_else(|| (yields == Progress::Spinning).then(Instant::now));
                command.stage = Stage::Polling(since);
                self.polling.push_back(id);
                self.put_back(command);
            }
        }
    }

    pub(super) fn fail(&mut self, id: CommandId) {
        if let Some(mut command) = self.engine.payload(id).and_then(Option::take)
            && let Some(callback) = command.work.take_function(true)
        {
            self.failing_callbacks.push(id);
            return self.hand_to_host(command, callback);
        }
        self.end(Step::Fail(id));
    }

    fn hand_to_host(&mut self, mut command: Box<Command>, function: Function) {
        (self.start_on_host)(command.ticket.id(), function);
        command.stage = Stage::OnHost(Instant::now());
        self.changes += 1;
        self.put_back(command);
    }

    /// Ends a host function that has returned.
    pub fn returned(&mut self, id: CommandId) {
        self.failing_callbacks.retain(|other| *other != id);
        let command = self.engine.payload(id).and_then(Option::take);
        let (Some(command), Ok(Step::Finish(_))) = (command, self.engine.next_step(id)) else {
            return self.end(Step::Fail(id));
        };
        self.checker.order(HOST, Actor::Command(id));
        let end = self.clock.now().max(command.time) + HOST_FUNCTION_TIME;
        self.complete(&command, end);
    }

    fn complete(&mut self, command: &Command, time: Nanos) {
        let ticket = &command.ticket;
        let actor = Actor::Command(ticket.id());
        if let Some(clock) = self.checker.monitor().clock(actor).cloned() {
            ticket.complete(command.time, Point { clock, time });
        }
        self.staged_bytes -= command.work.staged_bytes();
        self.clock.note_end(time);
        self.end(Step::Finish(ticket.id()));
        for signal in &command.sets {
            self.set(signal, actor, time, Some(ticket));
        }
    }

    fn end(&mut self, step: Step) {
        self.change(|engine| engine.apply(step));
    }

    fn put_back(&mut self, command: Box<Command>) {
        if let Some(slot) = self.engine.payload(command.ticket.id()) {
            *slot = Some(command);
        }
    }

    /// Sets a signal, as the host or as the command `setter`.
    pub fn set(&mut self, signal: &Signal, by: Actor, time: Nanos, setter: Option<&Ticket>) {
        let mut state = signal.state();
        // Setting it again changes nothing, and a waiter may be let through by the first setter.
        if state.set.is_none() {
            let (monitor, id) = (self.checker.monitor(), new_signal_id());
            monitor.apply(Event::Signal { by, signal: id });
            state.set = monitor.clock(by).cloned().map(|clock| Setting {
                id,
                point: Point { clock, time },
                setter: setter.cloned(),
            });
        }
        let waiters = mem::take(&mut state.waiters);
        drop(state);
        self.changes += 1;
        for id in waiters {
            self.test_conditions(id);
        }
    }
}
