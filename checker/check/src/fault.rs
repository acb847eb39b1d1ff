//! What can be wrong with a scenario.

use super::{
    host::{Host, Point},
    order::SharedOrder,
};
use inflight_model::{Rule, Status, Verdict};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// Something that goes wrong under some schedule. Numbers are positions in the scenario's steps,
/// where a blocking command counts as a submission and a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "each variant's sentence describes its fields")]
pub enum Fault {
    /// The `second` step touches bytes that the `first` does, one writes, and nothing orders them.
    Race { second: usize, first: usize },
    /// The `step` uses a buffer and is not ordered before its release, by `free` or by the end.
    UseAfterFree { step: usize, free: Option<usize> },
    /// The `step` blocks, and nothing that it needs is sure to happen.
    Deadlock { step: usize },
    /// The `step` polls, and nothing that it needs is sure to happen.
    EndlessPoll { step: usize },
    /// The `step` blocks while a gate holds other work, behind which a device may stall.
    Stall { step: usize },
    /// The `step` may get an `answer` that it does not expect.
    Expectation { step: usize, answer: Answer },
    /// The `step` releases unfinished work, under an API that does not promise that it goes on.
    EarlyDrop { step: usize },
}

/// The answer to a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Answer {
    /// An event's status.
    Status(Status),
    /// Whether a queue is empty.
    Empty(bool),
}

impl Fault {
    /// The rule that it breaks or relies on.
    pub fn rule(self) -> Rule {
        match self {
            Self::Race { .. } => Rule::Race,
            Self::UseAfterFree { .. } => Rule::UseAfterFree,
            Self::Deadlock { .. } | Self::Stall { .. } => Rule::Deadlock,
            Self::EndlessPoll { .. } => Rule::EndlessPoll,
            Self::Expectation { .. } => Rule::Expectation,
            Self::EarlyDrop { .. } => Rule::DropKeepsWork,
        }
    }

    /// How bad it is.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Stall { .. } | Self::EarlyDrop { .. } => Verdict::NonPortable,
            _ => Verdict::Violation,
        }
    }
}

/// Enough of a state to replay a schedule that leads to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Witness {
    pub host: Host,
    pub order: SharedOrder,
}

impl Witness {
    pub fn of(point: &Point) -> Self {
        Self {
            host: point.host.clone(),
            order: point.order.clone(),
        }
    }
}

/// The faults so far. Stateright keeps only one path for each property, and which one is chance.
#[derive(Default)]
pub(super) struct Faults(Mutex<BTreeMap<Fault, Witness>>);

impl Faults {
    /// Keeps the least witness, so that the report does not depend on the threads that search.
    pub fn add(&self, fault: Fault, point: &Point) {
        let witness = Witness::of(point);
        let mut faults = self.0.lock();
        if faults.get(&fault).is_none_or(|known| witness < *known) {
            faults.insert(fault, witness);
        }
    }

    /// The faults, less the stalls of steps that may not end on any device.
    pub fn take(&self) -> BTreeMap<Fault, Witness> {
        let mut faults = std::mem::take(&mut *self.0.lock());
        let stuck = faults.keys().filter_map(|fault| match *fault {
            Fault::Deadlock { step } | Fault::EndlessPoll { step } => Some(Fault::Stall { step }),
            _ => None,
        });
        for stall in stuck.collect::<Vec<_>>() {
            faults.remove(&stall);
        }
        faults
    }
}
