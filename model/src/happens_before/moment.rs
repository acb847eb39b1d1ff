//! Points in the happens-before order.

use super::clock::Clock;

/// A position in a lane, which is a chain of moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Epoch {
    pub lane: u32,
    pub count: u32,
}

/// A command, or a stretch of a host thread, with all that happened before it. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Moment {
    pub(super) epoch: Epoch,
    past: Clock,
}

impl Moment {
    /// Whether this is `later`, or happens before it.
    #[inline]
    pub fn precedes(&self, later: &Self) -> bool {
        later.knows(self.epoch)
    }

    /// Its past and itself.
    pub(super) fn clock(&self) -> Clock {
        let mut clock = self.past.clone();
        clock.raise(self.epoch.lane, self.epoch.count);
        clock
    }

    #[inline]
    pub(super) fn knows(&self, epoch: Epoch) -> bool {
        epoch.count
            <= if epoch.lane == self.epoch.lane {
                self.epoch.count
            } else {
                self.past.get(epoch.lane)
            }
    }
}

/// The source of the moments of one run.
#[derive(Clone, Debug, Default)]
pub struct Causality {
    lane_lengths: Vec<u32>,
}

impl Causality {
    /// A new moment that happens after `follows` and after each of `after`.
    ///
    /// The two mean the same, but `follows` should be the previous moment of the same thread or
    /// in-order queue: continuing its lane keeps clocks small. A thread needs a new moment when it
    /// learns something, and before it touches memory after having submitted a command.
    #[inline]
    pub fn next<'a>(
        &mut self,
        follows: Option<&Moment>,
        after: impl IntoIterator<Item = &'a Moment>,
    ) -> Moment {
        let mut past = follows
            .map(|moment| moment.past.clone())
            .unwrap_or_default();
        let lane = match follows.map(|moment| moment.epoch) {
            Some(Epoch { lane, count })
                if self.lane_lengths[lane as usize] == count && count < u32::MAX =>
            {
                lane
            }
            earlier => {
                earlier
                    .into_iter()
                    .for_each(|epoch| past.raise(epoch.lane, epoch.count));
                self.lane_lengths.push(0);
                self.lane_lengths.len() as u32 - 1
            }
        };
        self.lane_lengths[lane as usize] += 1;
        let mut moment = Moment {
            epoch: Epoch {
                lane,
                count: self.lane_lengths[lane as usize],
            },
            past,
        };
        for earlier in after {
            if !earlier.precedes(&moment) {
                moment.past.join(&earlier.past);
                moment.past.raise(earlier.epoch.lane, earlier.epoch.count);
            }
        }
        moment
    }
}
