//! How long a campaign runs, and how that is divided among devices and layers.

use super::lane::Lane;
use inflight_differential::campaign::Shard;
use inflight_report::Layer;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Limit {
    /// Stop after this many seconds, or a little later if a broken rule has no small scenario yet
    #[arg(long, value_name = "N", value_parser = seconds, default_value = "30")]
    seconds: Duration,
    /// Stop after this many cases over all devices, layers and shards, or once each has tested a dependency if that is later
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .ok_or("expected a number of seconds above 0")
}

pub fn shard(text: &str) -> Result<Shard, &'static str> {
    let parts = text.split_once('/');
    let shard = parts.and_then(|(index, count)| {
        Some(Shard {
            index: index.parse().ok()?,
            count: count.parse().ok()?,
        })
    });
    shard
        .filter(|shard| shard.index <= shard.count.get())
        .ok_or("expected I/N, such as 2/8, with I no more than N")
}

/// A limit that has begun to run down.
pub enum Budget {
    Time { began: Instant, length: Duration },
    Cases(u64),
}

/// How many of `total` things the one at `index` of `count` takers gets, when they are dealt round.
fn dealt(total: u64, index: u64, count: u64) -> u64 {
    total / count + u64::from(index < total % count)
}

impl Limit {
    pub fn start(&self, lanes: &mut [Lane], shard: Shard) -> Budget {
        let Some(cases) = self.cases else {
            return Budget::Time {
                began: Instant::now(),
                length: self.seconds,
            };
        };
        let (count, shards) = (lanes.len() as u64, u64::from(shard.count.get()));
        for (at, lane) in (0..).zip(&mut *lanes) {
            lane.quota = dealt(
                dealt(cases, at, count),
                u64::from(shard.index) % shards,
                shards,
            );
        }
        Budget::Cases(lanes.iter().map(|lane| lane.quota).sum())
    }
}

impl Budget {
    /// The lane whose turn it is. A real driver gets three times the time of the runtime above it,
    /// and the simulated devices together get as much as that runtime.
    pub fn next<'a>(&self, lanes: &'a mut [Lane]) -> Option<&'a mut Lane> {
        let is_late = matches!(self, Self::Time { began, length } if began.elapsed() >= *length);
        let simulated = lanes.iter().filter(|lane| lane.device.simulated).count() as u32;
        let weight = |lane: &Lane| match lane.layer {
            _ if lane.device.simulated => 3 * simulated,
            Layer::Driver => 1,
            Layer::Runtime | Layer::Program => 3,
        };
        let open = lanes.iter_mut().filter(|lane| lane.is_open(is_late));
        open.min_by_key(|lane| lane.campaign.time() * weight(lane))
    }

    /// How long each lane may go on shrinking once its cases have run.
    pub fn time_to_conclude(&self) -> Duration {
        match self {
            Self::Time { .. } => Duration::ZERO,
            Self::Cases(_) => Duration::from_secs(20),
        }
    }

    /// From 0 to 1.
    pub fn share_used(&self, lanes: &[Lane]) -> f64 {
        match *self {
            Self::Time { began, length } => began.elapsed().div_duration_f64(length),
            Self::Cases(all) => {
                lanes.iter().map(|lane| lane.campaign.cases()).sum::<u64>() as f64 / all as f64
            }
        }
    }
}
