//! Points in the happens-before order.

use super::clock::Clock;
use std::collections::VecDeque;

/// A chain of moments, each after the one before. A later one may be of another queue or thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u32);

/// A position in a lane.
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

    /// The lane that it is in.
    pub fn lane(&self) -> Lane {
        Lane(self.epoch.lane)
    }

    /// Visits its own lane, and at least each other of which it knows more than `earlier` does.
    pub fn lanes_since(&self, earlier: &Self, mut visit: impl FnMut(Lane)) {
        visit(self.lane());
        (self.past).lanes_since(&earlier.past, &mut |lane| visit(Lane(lane)));
    }

    /// Its past and itself.
    pub(super) fn clock(&self) -> Clock {
        let mut clock = self.past.clone();
        clock.raise(self.epoch.lane, self.epoch.count);
        clock
    }

    fn add_to(&self, clock: &mut Clock) {
        clock.join(&self.past);
        clock.raise(self.epoch.lane, self.epoch.count);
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
    /// Moments that began a chain. One that nothing has continued leaves its lane to any moment
    /// after it, so that an out-of-order queue needs only as many lanes as it has commands at once.
    loose_ends: VecDeque<Epoch>,
    /// The moment that a chain last branched from, and its clock, for its other branches to share.
    fork: Option<(Epoch, Clock)>,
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
        let Some(follows) = follows.filter(|moment| self.can_continue(moment.epoch)) else {
            return self.begin_chain(follows, after.into_iter());
        };
        let mut moment = Moment {
            epoch: self.continue_lane(follows.epoch.lane),
            past: follows.past.clone(),
        };
        for earlier in after {
            if !earlier.precedes(&moment) {
                earlier.add_to(&mut moment.past);
            }
        }
        moment
    }

    fn begin_chain<'a>(
        &mut self,
        follows: Option<&Moment>,
        mut after: impl Iterator<Item = &'a Moment>,
    ) -> Moment {
        let mut past = match follows {
            Some(follows) => self.fork_from(follows),
            None => after
                .next()
                .map(|it| self.fork_from(it))
                .unwrap_or_default(),
        };
        for earlier in after {
            if past.get(earlier.epoch.lane) < earlier.epoch.count {
                earlier.add_to(&mut past);
            }
        }
        let lane = self.take_loose_lane(&past).unwrap_or_else(|| {
            self.lane_lengths.push(0);
            self.lane_lengths.len() as u32 - 1
        });
        let epoch = self.continue_lane(lane);
        self.loose_ends.push_back(epoch);
        Moment { epoch, past }
    }

    fn fork_from(&mut self, moment: &Moment) -> Clock {
        self.fork.take_if(|(epoch, _)| *epoch != moment.epoch);
        let fork = (self.fork).get_or_insert_with(|| (moment.epoch, moment.clock()));
        fork.1.clone()
    }

    /// Tries only the oldest loose end, which is the likeliest to be in `past`.
    fn take_loose_lane(&mut self, past: &Clock) -> Option<u32> {
        let end = loop {
            let end = self.loose_ends.pop_front()?;
            if self.can_continue(end) {
                break end;
            }
        };
        if past.get(end.lane) < end.count {
            self.loose_ends.push_back(end);
            return None;
        }
        Some(end.lane)
    }

    #[inline]
    fn can_continue(&self, Epoch { lane, count }: Epoch) -> bool {
        self.lane_lengths[lane as usize] == count && count < u32::MAX
    }

    #[inline]
    fn continue_lane(&mut self, lane: u32) -> Epoch {
        let count = &mut self.lane_lengths[lane as usize];
        *count += 1;
        Epoch {
            lane,
            count: *count,
        }
    }
}
