//! A history with its ids resolved and the beginnings and ends of its calls put in one order.

mod order;
mod slots;

pub(super) use order::Rank;

use crate::{
    CommandId, Contract, GateId, Kind, Order, QueueId, Status, Target, Watched,
    history::{Call, History, Record, Stalled, Submit, Trouble},
};
use order::{Point, ranks, sweep_order};
use rustc_hash::FxHashMap;
use slots::Slots;

/// A history that no run could have produced, whatever the device did.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Incoherent {
    /// The position of the record at fault.
    pub record: usize,
    /// What was expected of it.
    pub message: String,
}

pub(super) struct Queue {
    pub order: Order,
    pub profiling: bool,
}

pub(super) struct Command<'a> {
    pub record: usize,
    pub submit: &'a Submit,
}

pub(super) struct Index<'a> {
    pub history: &'a History,
    pub contract: &'a Contract,
    pub points: Vec<Point>,
    ranks: Vec<Rank>,
    pub queues: Vec<Queue>,
    pub commands: Vec<Command<'a>>,
    queue_slots: Slots,
    command_slots: Slots,
    /// The first record that opens or fails each gate.
    pub settlements: FxHashMap<GateId, usize>,
    /// The first record that opens each gate, which contests its failing.
    pub openings: FxHashMap<GateId, usize>,
    /// The first record that makes the device fail, and the first to end that shows a failure.
    pub failure_cause: Option<usize>,
    pub failure_seen: Option<usize>,
    /// Answers that end after this are judged only by the rules on failure.
    pub healthy_until: Rank,
}

impl<'a> Index<'a> {
    pub fn new(history: &'a History, contract: &'a Contract) -> Result<Self, Incoherent> {
        let records = &history.records;
        let points = sweep_order(records)?;
        let ranks = ranks(&points);
        let mut index = Self {
            history,
            contract,
            points,
            ranks,
            queues: Vec::new(),
            commands: Vec::new(),
            queue_slots: Slots::new(2 * records.len()),
            command_slots: Slots::new(2 * records.len()),
            settlements: FxHashMap::default(),
            openings: FxHashMap::default(),
            failure_cause: None,
            failure_seen: None,
            healthy_until: Rank::NEVER,
        };
        let at = |record| move |message| Incoherent { record, message };
        (0..records.len()).try_for_each(|record| index.define(record).map_err(at(record)))?;
        (0..records.len())
            .try_for_each(|record| index.resolve(&records[record]).map_err(at(record)))?;
        let (caused, seen) = (
            index.failure_cause.map(|cause| index.begin(cause)),
            index.failure_seen.map(|seen| index.end(seen)),
        );
        index.healthy_until = caused.into_iter().chain(seen).min().unwrap_or(Rank::NEVER);
        Ok(index)
    }

    fn define(&mut self, record: usize) -> Result<(), String> {
        let call = self.call(record);
        match call {
            &Call::Queue {
                id,
                order,
                profiling,
            } => {
                if !self.queue_slots.insert(id.0, self.queues.len()) {
                    return Err(format!("expected a new id, but queue {} exists", id.0));
                }
                self.queues.push(Queue { order, profiling });
            }
            Call::Submit(submit) => {
                if !self.command_slots.insert(submit.id.0, self.commands.len()) {
                    return Err(format!(
                        "expected a new id, but command {} exists",
                        submit.id.0
                    ));
                }
                self.commands.push(Command { record, submit });
            }
            &(Call::Open(gate) | Call::Fail(gate))
                if self
                    .settlements
                    .get(&gate)
                    .is_none_or(|&first| self.begin(record) < self.begin(first)) =>
            {
                self.settlements.insert(gate, record);
            }
            _ => {}
        }
        if let Call::Open(gate) = call
            && self
                .openings
                .get(gate)
                .is_none_or(|&first| self.begin(record) < self.begin(first))
        {
            self.openings.insert(*gate, record);
        }
        let causes = matches!(
            call,
            Call::Fail(_)
                | Call::Submit(Submit {
                    kind: Kind::Kernel,
                    fails: true,
                    ..
                })
        );
        if causes
            && self
                .failure_cause
                .is_none_or(|first| self.begin(record) < self.begin(first))
        {
            self.failure_cause = Some(record);
        }
        let shows = matches!(
            call,
            Call::Wait { failed: true, .. }
                | Call::Status {
                    is: Status::Failed,
                    ..
                }
                | Call::Called {
                    with: Status::Failed,
                    ..
                }
                | Call::Trouble {
                    trouble: Trouble::Failed(_),
                    ..
                }
        );
        if shows
            && self
                .failure_seen
                .is_none_or(|first| self.end(record) < self.end(first))
        {
            self.failure_seen = Some(record);
        }
        Ok(())
    }

    /// Checks that all that a record names exists by then.
    fn resolve(&self, record: &Record) -> Result<(), String> {
        let queue = |id: QueueId| {
            self.queue_slots
                .get(id.0)
                .map(drop)
                .ok_or_else(|| format!("expected a queue that some call creates, found {}", id.0))
        };
        let command = |id: CommandId| {
            let found = self
                .command_slots
                .get(id.0)
                .map(|slot| &self.history.records[self.commands[slot].record]);
            found
                .ok_or_else(|| format!("expected a command that some call submits, found {}", id.0))
        };
        let event = |id: CommandId| match command(id)? {
            submit if submit.end <= record.begin && !std::ptr::eq(submit, record) => Ok(()),
            _ => Err(format!(
                "expected this call to begin after the submission of command {} has returned",
                id.0
            )),
        };
        let target = |target| match target {
            Target::Event(id) => event(id),
            Target::Queue(id) => queue(id),
        };
        match &record.call {
            Call::Submit(submit) => submit
                .after
                .iter()
                .chain(&submit.reuses)
                .try_for_each(|&id| event(id))
                .and(queue(submit.queue)),
            Call::Flush(id) | Call::Empty { queue: id, .. } => queue(*id),
            Call::Wait { on, .. } | Call::Drop(on) => target(*on),
            Call::Status { of, .. } | Call::Stamps { of, .. } => event(*of),
            Call::SetCallback(of)
            | Call::Called { of, .. }
            | Call::Trouble {
                trouble:
                    Trouble::Hung(Stalled::Callback(of)) | Trouble::Blocked(Stalled::Callback(of)),
                ..
            } => match *of {
                Watched::Event(id) => event(id),
                Watched::Gate(_) => Ok(()),
            },
            Call::Errors { queue: id, from } => from
                .iter()
                .try_for_each(|&id| command(id).map(drop))
                .and(queue(*id)),
            Call::Ran(id) => command(*id).map(drop),
            Call::Trouble {
                trouble:
                    Trouble::Hung(Stalled::Wait(on) | Stalled::Poll(on))
                    | Trouble::Blocked(Stalled::Wait(on) | Stalled::Poll(on)),
                ..
            } => target(*on),
            Call::Queue { .. }
            | Call::Open(_)
            | Call::Fail(_)
            | Call::Read { .. }
            | Call::Trouble { .. } => Ok(()),
        }
    }

    pub fn unexplained_failure(&self) -> Option<usize> {
        self.failure_seen.filter(|&seen| {
            self.failure_cause
                .is_none_or(|cause| self.end(seen) < self.begin(cause))
        })
    }

    #[inline]
    pub fn call(&self, record: usize) -> &'a Call {
        &self.history.records[record].call
    }

    pub fn calls(&self) -> impl Iterator<Item = (usize, &'a Call)> + use<'a> {
        self.history
            .records
            .iter()
            .map(|record| &record.call)
            .enumerate()
    }

    #[inline]
    pub fn begin(&self, record: usize) -> Rank {
        self.ranks[2 * record]
    }

    #[inline]
    pub fn end(&self, record: usize) -> Rank {
        self.ranks[2 * record + 1]
    }

    /// Whether one call returned before another began.
    #[inline]
    pub fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.end(earlier) < self.begin(later)
    }

    #[inline]
    pub fn is_healthy(&self, record: usize) -> bool {
        self.end(record) < self.healthy_until
    }

    /// The position in `queues` of an id that some record names.
    #[inline]
    pub fn queue(&self, id: QueueId) -> usize {
        self.queue_slots.get(id.0).unwrap_or_default()
    }

    /// The position in `commands` of an id that some record names.
    #[inline]
    pub fn slot(&self, id: CommandId) -> usize {
        self.command_slots.get(id.0).unwrap_or_default()
    }

    pub fn command(&self, id: CommandId) -> &Command<'a> {
        &self.commands[self.slot(id)]
    }
}
