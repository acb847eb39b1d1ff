//! How a call of the program enters its run, blocks, and sets other threads going.

use super::{
    answers::Query,
    footprint::Resource,
    limits::{self, Limit},
    log::{Act, Row, Site},
    loops::Poll,
    progress::{self, Aim},
    run::{self, Run, Signals},
    tasks::release,
    threads::{self, Wait},
};
use inflight_model::{
    Access, CommandId, GateId, Status,
    backend::{Error, Result},
    machine::GateState,
};
use std::sync::{Arc, atomic::Ordering};

/// The right to act on one run.
#[derive(Clone)]
pub(super) struct Ticket {
    pub signals: Arc<Signals>,
    pub number: u64,
}

pub(super) struct Gate {
    pub id: GateId,
    pub ticket: Ticket,
}

/// Whether other threads may go before a call. Where order cannot show, short of a race, none do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Offer,
    Keep,
}

impl Ticket {
    #[inline]
    fn admits(&self, run: &Run) -> bool {
        Arc::ptr_eq(&self.signals, &run.signals)
            && self.number == run.number
            && !run.threads.in_kernel
    }

    /// Begins a call of the program's.
    #[inline]
    pub fn enter(&self, turn: Turn) -> Result<()> {
        let company = |run: &mut Run| {
            run.calls += 1;
            if run.calls > limits::CALLS {
                run.exceed(Limit::Calls);
            }
            let threads = &run.threads;
            self.admits(run).then_some((
                threads.is_alone(),
                threads.is_halted() || run.unfinished.is_some(),
            ))
        };
        let Some((is_alone, is_overdue)) = run::try_with(company).flatten() else {
            self.signals.escaped.store(true, Ordering::Relaxed);
            return Err(Error::Misuse(super::Unfinished::Escaped.to_string()));
        };
        self.signals.alive.store(true, Ordering::Relaxed);
        if !is_alone {
            if turn == Turn::Offer || is_overdue {
                threads::pause();
            }
            run::with(Run::synchronise);
        }
        Ok(())
    }

    #[inline]
    pub fn call<T>(&self, turn: Turn, act: impl FnOnce(&mut Run) -> T) -> Result<T> {
        self.enter(turn).map(|()| run::with(act))
    }

    pub fn settle(&self, gate: GateId, how: GateState, site: Option<Site>) -> Result<()> {
        self.call(Turn::Offer, |run| run.settle(gate, how, site))
            .map(release)
    }
}

impl Gate {
    /// Whether it is shut in a run that still goes on.
    pub fn is_shut(&self) -> bool {
        let is_shut = |run: &mut Run| {
            self.ticket.admits(run) && !run.threads.is_halted() && run.is_shut(self.id)
        };
        run::try_with(is_shut) == Some(true)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if self.is_shut() {
            _ = self.ticket.settle(self.id, GateState::Open, None);
        }
    }
}

/// Blocks until `command` has finished.
pub(super) fn block(command: CommandId, act: Act, site: Site) -> Result<()> {
    block_at(command, run::with(|run| run.record(Some(site), act)))
}

/// As [`block`], for a call that is in the log already.
pub(super) fn block_at(command: CommandId, row: Row) -> Result<()> {
    for is_stalled in [false, true] {
        let blocks = run::with(|run| {
            let blocks = match is_stalled {
                false => !run.holds.is_free(command),
                true => run.choose_stall(command),
            };
            run.threads.me().wait = blocks.then_some(Wait {
                row,
                command,
                is_stalled,
            });
            blocks
        });
        if blocks {
            threads::pause();
            // A thread that was unwinding when the run was halted is resumed to finish that.
            if run::with(|run| run.threads.is_halted()) {
                return Err(Error::WouldHang);
            }
        }
    }
    run::with(|run| {
        if let (Some(_), Some(site)) = (run.unfinished_part(command), run.log[row].site) {
            run.may_lose_work(site);
        }
    });
    progress::drive(command, Aim::Finished);
    run::with(|run| {
        run.threads.me().wait = None;
        run.footprint.touch(Resource::Errors, Access::Read);
        run.follow(command);
        run.failure(command).map_or(Ok(()), Err)
    })
}

pub(super) fn ask(query: Query, target: CommandId, site: Site) -> Status {
    let poll = run::with(|run| {
        let was_finished = run.unfinished_part(target).is_none();
        if !was_finished {
            run.may_lose_work(site);
        }
        Poll {
            query,
            site,
            before: (run.search.mark(), run.log.next_row()),
            was_free: run.holds.is_free(target),
            was_finished,
            status: run.choose_answer(query, target),
            chosen: run.search.mark(),
        }
    });
    match poll.status {
        Status::Submitted => {}
        Status::Running => progress::drive(target, Aim::Ready),
        Status::Complete | Status::Failed => progress::drive(target, Aim::Finished),
    }
    run::with(|run| {
        let status = run.answer(query, target, poll.status, site);
        run.note_poll(poll);
        status
    })
}
