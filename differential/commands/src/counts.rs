//! How many findings of each kind a device has.

use inflight_report::Found;
use std::{fmt, ops::AddAssign};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    violations: usize,
    known: usize,
    non_portable: usize,
}

impl Counts {
    pub fn add(&mut self, found: &Found, is_known: bool) {
        match (found.is_violation(), is_known) {
            (true, false) => self.violations += 1,
            (true, true) => self.known += 1,
            (false, _) => self.non_portable += 1,
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.violations += other.violations;
        self.known += other.known;
        self.non_portable += other.non_portable;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&counted(self.violations as u64, "violation"))?;
        if self.known > 0 {
            write!(f, " ({} more known)", self.known)?;
        }
        write!(f, ", {} non-portable", self.non_portable)
    }
}

/// Such as `1 run` or `2 runs`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
