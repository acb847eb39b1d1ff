//! What commands do, and how long they take in virtual time.

use super::{Command, Device, Locked, Stage};
use crate::{
    BadAddress, Progress, Run, Touch, Work,
    channel::{self, Record},
    host_function::{self, Function},
    ticket::Point,
};
use inflight_model::{CommandId, Nanos, machine::Step};
use std::{mem, time::Instant};

/// A transfer takes this long, and a nanosecond for each `BYTES_PER_NANOSECOND`.
const TRANSFER_TIME: Nanos = Nanos::micros(2);
const BYTES_PER_NANOSECOND: usize = 25;
const HOST_FUNCTION_TIME: Nanos = Nanos::micros(10);

impl Device {
    /// The latest virtual time that anything has reached.
    pub(super) fn horizon(&self) -> Nanos {
        self.latest_end.max(self.host.time)
    }

    /// Runs a command that the model lets finish, to its end or until it has to wait.
    pub(super) fn execute(&mut self, id: CommandId) {
        let Some(mut command) = self.engine.payload(id).and_then(Option::take) else {
            return;
        };
        if let Some(function) = take_function(&mut command.work, false) {
            return self.hand_to_host(command, function, false);
        }
        let (since, waited) = match command.stage {
            Stage::Polling(Some(since)) => (Some(since), since.elapsed().into()),
            _ => (None, Nanos(0)),
        };
        let Command {
            ticket, work, at, ..
        } = &mut *command;
        let now = at.time + waited;
        let progress = perform(
            work,
            &mut Run::new(self, &ticket.0.party, &mut at.moment, now),
        );
        match progress.unwrap_or(Progress::Fault) {
            Progress::Done(took) if since.is_some() => {
                let end = (now + took).max(self.horizon());
                self.complete(&command, end);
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
            && let Some(callback) = take_function(&mut command.work, true)
        {
            return self.hand_to_host(command, callback, true);
        }
        self.end(Step::Fail(id));
    }

    fn end(&mut self, step: Step) {
        self.change(|engine| engine.apply(step));
    }

    fn complete(&mut self, command: &Command, time: Nanos) {
        let moment = command.at.moment.clone();
        let end = Point { moment, time };
        let ticket = &command.ticket;
        let (_, end) = ticket.0.span.get_or_init(|| (command.at.time, end));
        self.staged_bytes -= command.work.staged_bytes();
        self.latest_end = self.latest_end.max(time);
        self.end(Step::Finish(ticket.id()));
        for signal in &command.sets {
            self.set(signal, end, Some(ticket));
        }
    }

    /// A host function can synchronise with any thread in ways that are not seen. So its start is
    /// ordered before the host, and the host before its end.
    fn hand_to_host(&mut self, mut command: Box<Command>, function: Function, is_failing: bool) {
        let (id, api) = (command.ticket.id(), self.api);
        if !is_failing {
            self.learn(&command.at);
            command.at.moment = self.allocator.next(Some(&command.at.moment), []);
        }
        command.stage = Stage::OnHost(Instant::now());
        self.failing_callbacks += usize::from(is_failing);
        self.changes += 1;
        self.put_back(command);
        host_function::start(function, move || {
            let mut device = Locked::new(api);
            device.failing_callbacks -= usize::from(is_failing);
            device.returned(id);
            device.settle();
        });
    }

    fn returned(&mut self, id: CommandId) {
        let command = self.engine.payload(id).and_then(Option::take);
        let (Some(mut command), Ok(Step::Finish(_))) = (command, self.engine.next_step(id)) else {
            return self.end(Step::Fail(id));
        };
        let (start, host) = (command.at.time, self.host.clone());
        self.order_after(&mut command.at, &host);
        let end = mem::replace(&mut command.at.time, start) + HOST_FUNCTION_TIME;
        self.complete(&command, end);
    }
}

fn take_function(work: &mut Work, is_failing: bool) -> Option<Function> {
    match mem::replace(work, Work::Marker) {
        Work::Host(function) if !is_failing => Some(function),
        Work::Callback(callback) => Some(Box::new(move || callback(is_failing))),
        other => {
            *work = other;
            None
        }
    }
}

fn perform(work: &mut Work, run: &mut Run<'_>) -> Result<Progress, BadAddress> {
    let [read, written] = work.transfers();
    let len = written.end.since(written.start);
    match work {
        Work::Kernel { body, .. } => return Ok(body(run)),
        Work::Reset(signal) => signal.reset(),
        Work::Store { to, size, value } => run.store(*to, *size, *value)?,
        Work::Allocate(start) => run.begin_life(*start),
        Work::Release(start) => run.end_life(*start),
        _ if len == 0 => {}
        Work::Copy { .. } => {
            let from = run.transfer(read, Touch::Read)?;
            // SAFETY: `transfer` checks allocations, and `Call::submit`'s caller vouches for the rest.
            unsafe { run.transfer(written, Touch::Write)?.copy_from(from, len) };
        }
        // SAFETY: as for a copy.
        Work::Write { bytes, .. } => unsafe {
            run.transfer(written, Touch::Write)?
                .copy_from(bytes.as_ptr(), len);
        },
        Work::Fill { pattern, .. } => {
            let to = run.transfer(written, Touch::Write)?;
            let mut filled = pattern.len().min(len);
            // SAFETY: as for a copy. Each doubling stays within `len` bytes.
            unsafe {
                to.copy_from(pattern.as_ptr(), filled);
                while (1..len).contains(&filled) {
                    let more = filled.min(len - filled);
                    to.add(filled).copy_from(to, more);
                    filled += more;
                }
            }
        }
        Work::Marker | Work::Barrier | Work::Host(_) | Work::Callback(_) => {}
    }
    Ok(Progress::Done(match len {
        0 => Nanos(0),
        _ => TRANSFER_TIME + Nanos((len / BYTES_PER_NANOSECOND) as u64),
    }))
}
