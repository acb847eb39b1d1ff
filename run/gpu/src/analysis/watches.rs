//! The host memory that commands have in use.
//!
//! A watch stands from when its command is analysed until any thread or host function is ordered
//! after that command. So an access that it catches is a race, whatever the timing.

use super::command::Command;
use inflight_intercept::{
    Address, Site,
    watch::{Forbid, Watchpoint, WatchpointId},
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Each splits a mapping of the process, and each wait looks at all of them.
const LIMIT: usize = 4096;

struct Watch {
    command: Command,
    watchpoint: Option<Watchpoint>,
}

pub struct Watches {
    /// By bytes, and whether they are written.
    standing: FxHashMap<(Range<u64>, bool), Watch>,
    /// False in a replay, whose addresses are another process's.
    protects_pages: bool,
}

impl Watches {
    pub fn new(protects_pages: bool) -> Self {
        Self {
            standing: FxHashMap::default(),
            protects_pages,
        }
    }

    /// Returns whether the bytes are watched.
    pub fn add(&mut self, bytes: Range<u64>, is_write: bool, by: &Command, site: &Site) -> bool {
        if self.standing.len() >= LIMIT || bytes.is_empty() {
            return false;
        }
        let forbid = if is_write {
            Forbid::Access
        } else {
            Forbid::Writes
        };
        let addresses = Address(bytes.start)..Address(bytes.end);
        let watchpoint = (self.protects_pages).then(|| Watchpoint::new(addresses, forbid, site));
        if matches!(watchpoint, Some(None)) {
            return false;
        }
        let watch = Watch {
            command: by.clone(),
            watchpoint: watchpoint.flatten(),
        };
        self.standing.insert((bytes, is_write), watch);
        true
    }

    pub fn lift_commands(&mut self, mut is_known: impl FnMut(&Command) -> bool) {
        if !self.standing.is_empty() {
            self.standing.retain(|_, watch| !is_known(&watch.command));
        }
    }

    pub fn lift_bytes(&mut self, gone: &Range<u64>) {
        self.standing
            .retain(|(bytes, _), _| !gone.contains(&bytes.start));
    }

    pub fn has(&self, id: WatchpointId) -> bool {
        let mut watchpoints = self.standing.values().flat_map(|it| &it.watchpoint);
        watchpoints.any(|it| it.id() == id)
    }

    pub fn bytes(&self) -> impl Iterator<Item = Range<u64>> {
        self.standing.keys().map(|(bytes, _)| bytes.clone())
    }
}
