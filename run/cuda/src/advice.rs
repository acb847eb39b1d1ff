//! What the program has said about managed memory, so that it can ask for it again.

use crate::memory::Location;
use inflight_intercept::Address;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    ReadMostly,
    PreferredLocation,
    LastPrefetch,
    AccessedBy(Location),
}

/// For each topic, runs of bytes that do not overlap, and the location that was given for them.
#[derive(Default)]
pub struct Advice(Vec<(Topic, Range<Address>, Location)>);

impl Advice {
    /// Gives these bytes a location, or takes theirs away.
    pub fn set(&mut self, topic: Topic, bytes: Range<Address>, location: Option<Location>) {
        let overlapping = self.0.extract_if(.., |(own, run, _)| {
            *own == topic && run.start < bytes.end && bytes.start < run.end
        });
        let rest = overlapping.flat_map(|(_, run, old)| {
            [
                (topic, run.start..bytes.start, old),
                (topic, bytes.end..run.end, old),
            ]
        });
        let rest: Vec<_> = rest.filter(|(_, run, _)| !run.is_empty()).collect();
        self.0.extend(rest);
        self.0
            .extend(location.map(|location| (topic, bytes, location)));
    }

    /// The location that all of these bytes have.
    pub fn get(&self, topic: Topic, mut bytes: Range<Address>) -> Option<Location> {
        let mut common = None;
        while !bytes.is_empty() {
            let (_, run, location) = self
                .0
                .iter()
                .find(|(own, run, _)| *own == topic && run.contains(&bytes.start))?;
            if common.get_or_insert(*location) != location {
                return None;
            }
            bytes.start = run.end;
        }
        common
    }
}
