//! How long a driver may keep a call waiting.

use inflight_scenario::{Action, Scenario};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How long one call may take, beyond what the scenario's own work and delays explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patience {
    /// After this long every gate is opened.
    pub before_opening: Duration,
    /// After this much longer the call is given up.
    pub after_opening: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            before_opening: Duration::from_secs(1),
            after_opening: Duration::from_secs(2),
        }
    }
}

impl Patience {
    /// The patience of a campaign's search and shrinking. A stall counts only once a run with the
    /// default patience confirms it.
    pub(crate) const QUICK: Self = Self {
        before_opening: Duration::from_millis(100),
        after_opening: Duration::from_millis(100),
    };

    /// A generous bound on the time that a scenario's own work and delays take.
    pub(crate) fn allowance(scenario: &Scenario) -> Duration {
        const PER_BYTE: u64 = 100;
        const PER_COMMAND: u64 = 100_000;
        let time = |action| match action {
            Action::Sleep(delay) | Action::OpenAfter(_, delay) => delay.0,
            Action::Submit(id) => {
                PER_COMMAND
                    + PER_BYTE
                        * scenario
                            .command(id)
                            .op
                            .accesses()
                            .map(|(span, _)| span.len() as u64)
                            .sum::<u64>()
            }
            _ => 0,
        };
        let buffers = scenario
            .buffers
            .iter()
            .map(|buffer| PER_BYTE * buffer.bytes as u64);
        Duration::from_nanos(
            scenario
                .steps
                .iter()
                .map(|step| time(step.action))
                .chain(buffers)
                .sum(),
        )
    }

    /// How long a worker may be silent. Its own watchdog answers much sooner, unless the whole
    /// process is stuck.
    pub(crate) fn of_a_process(self) -> Duration {
        (self.before_opening + self.after_opening).saturating_mul(10)
    }

    /// The patience of a rerun that confirms a stall.
    pub(crate) fn longer(self) -> Self {
        Self {
            before_opening: 4 * self.before_opening,
            after_opening: 4 * self.after_opening,
        }
    }
}
