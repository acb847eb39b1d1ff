//! The commands that are held, to confirm or rule out suspects in the same run.
//!
//! A held command runs as usual, but no wait for it returns and no host function behind it starts.
//! So if the suspect's second access comes meanwhile, the detector finds a certain race.

use inflight_intercept::{Hold, Site, Suspects};
use std::time::Instant;

#[derive(Default)]
pub struct Holds(Vec<Hold>);

impl Holds {
    /// Until when a command from `site` is to be held.
    #[inline]
    pub fn begin(&mut self, suspects: &mut Suspects, site: &Site) -> Option<Instant> {
        self.release(suspects);
        let new = suspects.hold(site)?;
        let hold = self.0.iter().find(|it| it.site == new.site).copied();
        let hold = hold.unwrap_or_else(|| *self.0.push_mut(new));
        Some(hold.since + hold.limit)
    }

    #[inline]
    pub fn release(&mut self, suspects: &mut Suspects) {
        for hold in self.0.extract_if(.., |it| it.since.elapsed() >= it.limit) {
            suspects.release(hold, true);
        }
    }
}
