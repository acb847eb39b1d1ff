//! The rule that stamps keep pace with the host's clock.
//!
//! The history bounds when each command started and ended in the host's time. So it also bounds
//! the time between any two stamps.

use super::{
    bounds::{Bound, Bounds},
    finding::Findings,
    index::Index,
};
use crate::{
    Hold, Kind, Nanos, Rule,
    history::{Call, StampsAnswer},
};

/// No specification bounds a clock's accuracy, so one may be this much too fast or too slow.
const DRIFT: f64 = 1.25;
/// And two stamps may be this much further off, which covers the tick of a coarse clock.
const SLACK: Nanos = Nanos::millis(20);

/// A stamp, and the host's times between which it was taken.
#[derive(Clone, Copy)]
struct Instant {
    stamp: Nanos,
    error: Nanos,
    earliest: Nanos,
    latest: Nanos,
}

impl Instant {
    /// Whether the stamps could be this far apart. `wrap` is the period of a clock that wraps.
    fn agrees_with(self, earlier: Self, wrap: Option<Nanos>) -> bool {
        let minus = |a: Nanos, b: Nanos| (i128::from(a.0) - i128::from(b.0)) as f64;
        let (least, most) = (
            minus(self.earliest, earlier.latest),
            minus(self.latest, earlier.earliest),
        );
        let slack = (SLACK + self.error + earlier.error).0 as f64;
        let least = (least / DRIFT).min(least * DRIFT) - slack;
        let most = (most * DRIFT).max(most / DRIFT) + slack;
        let above = minus(self.stamp, earlier.stamp) - least;
        let above = wrap
            .filter(|period| period.0 > 0)
            .map_or(above, |period| above.rem_euclid(period.0 as f64));
        (0.0..=most - least).contains(&above)
    }
}

pub(super) fn check(index: &Index, bounds: &Bounds, findings: &mut Findings) {
    let (records, wrap) = (&index.history.records, index.history.header.stamps_wrap);
    let mut first: Option<(usize, Instant)> = None;
    for (record, call) in index.calls().filter(|(at, _)| index.is_healthy(*at)) {
        let &Call::Stamps {
            of,
            are: StampsAnswer::Given(stamps),
        } = call
        else {
            continue;
        };
        let (slot, command) = (index.slot(of), index.command(of));
        // A runtime may give a command that does no work the stamps of another.
        if command.submit.zero_bytes
            || matches!(
                command.submit.kind,
                Kind::Marker | Kind::Barrier | Kind::Blank
            )
        {
            continue;
        }
        let submitted = records[command.record].begin;
        let opening = command
            .submit
            .hold
            .and_then(|hold| index.settlements.get(&hold.gate()));
        let opened = opening.map_or(submitted, |&at| records[at].begin.max(submitted));
        let instant = |stamp, earliest: Nanos, bound: Bound| {
            let latest = records[if bound.is_known() {
                bound.witness()
            } else {
                record
            }]
            .end;
            // Work that got past its gate breaks another rule.
            Instant {
                stamp,
                error: stamps.error,
                earliest: earliest.min(latest),
                latest,
            }
        };
        let may_start = if let Some(Hold::Before(_)) = command.submit.hold {
            opened
        } else {
            submitted
        };
        let start = instant(stamps.start, may_start, bounds.started[slot]);
        let end = instant(stamps.end, opened, bounds.finished[slot]);
        let &mut (other, reference) = first.get_or_insert((record, end));
        if !end.agrees_with(start, wrap) {
            let template = "{0}, but the host saw the command run for a time that differs by more than a quarter and 20 ms";
            findings.add_linked(Rule::StampsKeepPace, &[record], template, || {
                opening.copied().into_iter().collect()
            });
        } else if other != record && !end.agrees_with(reference, wrap) {
            let template = "{0} and {1}, but on the host the time between the two ends differs by more than a quarter and 20 ms";
            findings.add(Rule::StampsKeepPace, &[other, record], template);
        }
    }
}
