//! Keeps the cases that hang, crash or spend a device from taking all the time.

use super::pattern::Makeup;
use crate::generate::Ingredient;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Each sort of costly case may take one part in this many of a campaign's time.
const SHARES: u32 = 16;
/// A stop that costs less than this is not worth avoiding.
const NEGLIGIBLE: Duration = Duration::from_millis(5);

/// A sort of case that is likely to stall or to spend its device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Costly {
    pub makeup: Makeup,
    /// Whether it has had its share of the time.
    pub is_skipped: bool,
}

/// The time lost to stalls and restarts, by what brings them about.
pub(super) struct Tolls {
    known: Vec<(Makeup, Duration)>,
    /// The time lost, since the last new sort, to cases of no known sort.
    pub unexplained: Duration,
}

impl Tolls {
    pub fn new() -> Self {
        let sort = |failure: Ingredient| {
            (
                Makeup {
                    whole: failure.into(),
                    commands: Vec::new(),
                },
                Duration::ZERO,
            )
        };
        Self {
            known: [Ingredient::FailedGate, Ingredient::KernelFault]
                .map(sort)
                .into(),
            unexplained: Duration::ZERO,
        }
    }

    pub fn charge(&mut self, case: &Makeup, toll: Duration) {
        if toll > NEGLIGIBLE {
            let sort = self.known.iter_mut().find(|(sort, _)| case.includes(sort));
            *sort.map_or(&mut self.unexplained, |(_, total)| total) += toll;
        }
    }

    /// Notes that cases which include `sort` are costly.
    pub fn learn(&mut self, sort: Makeup) {
        let toll = std::mem::take(&mut self.unexplained);
        // Every case includes the empty makeup, and some must run.
        if !sort.whole.is_empty() && !self.known.iter().any(|(known, _)| sort.includes(known)) {
            self.known.push((sort, toll));
        }
    }

    /// The costly sorts of a campaign that has run for `time`, the skipped ones first.
    pub fn costly(&self, time: Duration) -> Vec<Costly> {
        let sorts = self.known.iter().map(|(makeup, total)| Costly {
            makeup: makeup.clone(),
            is_skipped: *total * SHARES > time,
        });
        let mut sorts: Vec<_> = sorts.collect();
        sorts.sort_by_key(|sort| !sort.is_skipped);
        sorts
    }
}
