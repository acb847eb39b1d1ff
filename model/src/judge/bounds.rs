//! The latest schedule that the "done" answers of a history allow.

use super::index::{Index, Rank};
use crate::{
    Kind, Order, Rule, Status, Target, Watched,
    history::{Call, StampsAnswer},
};

/// A sort of dependency. On a chain of several, the greatest names the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edge {
    InOrder,
    WaitList,
    Marker,
    Barrier,
    Reused,
    HostTask,
}

impl Edge {
    pub fn rule(self) -> Rule {
        match self {
            Self::InOrder => Rule::InOrderChain,
            Self::WaitList => Rule::DepsBeforeStart,
            Self::Marker => Rule::MarkerCovers,
            Self::Barrier => Rule::BarrierFences,
            Self::Reused => Rule::WaitSnapshots,
            Self::HostTask => Rule::HostTaskOrdered,
        }
    }
}

/// A step had been taken by some rank, and how that is known.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub by: Rank,
    witness: u32,
    /// The dependant from which this was inherited, and the greatest edge on the way.
    via: u32,
    pub edge: Option<Edge>,
}

impl Bound {
    const NONE: Self = Self {
        by: Rank::NEVER,
        witness: 0,
        via: 0,
        edge: None,
    };

    /// Whether the history shows that the step was taken at all.
    pub fn is_known(&self) -> bool {
        self.by != Rank::NEVER
    }

    /// The record whose answer proves it.
    pub fn witness(&self) -> usize {
        self.witness as usize
    }

    #[inline]
    fn tighten(&mut self, other: Self) {
        if other.by < self.by {
            *self = other;
        }
    }

    #[inline]
    fn over(self, edge: Edge) -> Self {
        Self {
            edge: self.edge.max(Some(edge)),
            ..self
        }
    }
}

/// For each command, by when it had started and by when it had finished.
pub(super) struct Bounds {
    pub started: Vec<Bound>,
    pub finished: Vec<Bound>,
}

/// What the calls that begin later than the sweep's position imply for a queue's earlier commands.
#[derive(Clone, Copy)]
struct Later {
    for_all: Bound,
    for_barriers: Bound,
}

impl Bounds {
    pub fn latest(index: &Index) -> Self {
        let mut started = vec![Bound::NONE; index.commands.len()];
        let mut finished = started.clone();
        let mut reused = vec![false; index.commands.len()];
        let mut later = vec![
            Later {
                for_all: Bound::NONE,
                for_barriers: Bound::NONE
            };
            index.queues.len()
        ];
        for point in index.points.iter().rev() {
            let record = point.record();
            let seen = Bound {
                by: index.end(record),
                witness: record as u32,
                ..Bound::NONE
            };
            match (index.call(record), point.is_end()) {
                (Call::Submit(submit), _) if submit.kind == Kind::Blank => {}
                (Call::Submit(submit), true) => {
                    let (later, finished) = (
                        later[index.queue(submit.queue)],
                        &mut finished[index.slot(submit.id)],
                    );
                    finished.tighten(later.for_all);
                    if submit.kind == Kind::Barrier {
                        finished.tighten(later.for_barriers);
                    }
                }
                (Call::Submit(submit), false) => {
                    let (slot, queue) = (index.slot(submit.id), index.queue(submit.queue));
                    started[slot].tighten(finished[slot]);
                    let own = match submit.kind {
                        Kind::Marker => Edge::Marker,
                        Kind::Barrier => Edge::Barrier,
                        Kind::HostTask => Edge::HostTask,
                        _ => Edge::InOrder,
                    };
                    let inherited = Bound {
                        via: slot as u32,
                        ..started[slot]
                    }
                    .over(own);
                    for &dependency in &submit.after {
                        let dependency = index.slot(dependency);
                        finished[dependency].tighten(inherited.over(if reused[dependency] {
                            Edge::Reused
                        } else {
                            Edge::WaitList
                        }));
                    }
                    let order = index.queues[queue].order;
                    if submit.kind.covers_earlier(order, !submit.after.is_empty()) {
                        later[queue].for_all.tighten(inherited);
                    }
                    if order == Order::OutOfOrder {
                        later[queue]
                            .for_barriers
                            .tighten(inherited.over(Edge::Barrier));
                    }
                    submit
                        .reuses
                        .into_iter()
                        .for_each(|old| reused[index.slot(old)] = true);
                }
                (_, true) => {}
                _ if !index.is_healthy(record) => {}
                // Failed work leaves a queue empty too, and it may have failed long before that showed.
                (Call::Empty { .. }, _) if index.failure_seen.is_some() => {}
                (
                    &(Call::Wait {
                        on: Target::Event(id),
                        failed: false,
                    }
                    | Call::Status {
                        of: id,
                        is: Status::Complete,
                    }
                    | Call::Called {
                        of: Watched::Event(id),
                        with: Status::Complete,
                    }
                    | Call::Stamps {
                        of: id,
                        are: StampsAnswer::Given(_),
                    }),
                    _,
                ) => finished[index.slot(id)].tighten(seen),
                (
                    &(Call::Wait {
                        on: Target::Queue(id),
                        failed: false,
                    }
                    | Call::Empty {
                        queue: id,
                        is: true,
                    }),
                    _,
                ) => {
                    later[index.queue(id)].for_all.tighten(seen);
                }
                (
                    &Call::Status {
                        of,
                        is: Status::Running,
                    },
                    _,
                ) if index.contract.shows_running => started[index.slot(of)].tighten(seen),
                (&Call::Ran(id), _) => started[index.slot(id)].tighten(seen),
                _ => {}
            }
        }
        Self { started, finished }
    }

    /// The submissions from the command at `slot` to the one that `bound` was seen on.
    pub fn chain(&self, index: &Index, slot: usize, mut bound: Bound) -> Vec<usize> {
        let mut records = vec![index.commands[slot].record];
        while bound.edge.is_some() && records.len() <= index.commands.len() {
            records.push(index.commands[bound.via as usize].record);
            bound = self.started[bound.via as usize];
        }
        records
    }
}
