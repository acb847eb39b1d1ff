//! Running every case on one layer of a device.

use crate::{
    devices::Device,
    worker::{self, LAYERS, SCHEDULES},
};
use inflight_devices::DeviceId;
use inflight_differential::{Attempt, Case, Trial, Unavailable};
use inflight_report::Layer;
use std::{collections::HashMap, panic::resume_unwind, thread::ScopedJoinHandle};

/// How many scenarios share a thread, where they sleep.
const SHARE: usize = 12;

/// The run of one case.
pub struct Tried {
    pub attempt: Attempt,
    /// Whether it had a violation after other cases, and none in a new process.
    pub passes_alone: bool,
}

/// One for each case, in order.
pub type Attempts<'a> = Box<dyn Iterator<Item = Result<Tried, Unavailable>> + 'a>;

/// Runs each case when its turn comes. Once the device cannot be used, the rest fail alike.
pub fn in_turn(id: DeviceId, layer: Layer, cases: &[Case], mut trial: Trial) -> Attempts<'_> {
    let is_simulator = matches!(id, DeviceId::Sim(_));
    if is_simulator && layer == Layer::Driver {
        trial.runs = trial.runs.max(SCHEDULES);
    }
    let mut harness = worker::harness(id, layer);
    Box::new(cases.iter().enumerate().map(move |(at, case)| {
        let usable = harness.as_mut().map_err(|error| error.clone())?;
        let tried = usable.examine(case, trial).and_then(|attempt| {
            // A stall has been confirmed by a rerun already.
            let may_need_others = at > 0 && !is_simulator && !attempt.stalled;
            let passes_alone = may_need_others
                && attempt.outcome.has_violation()
                && !usable.fails_alone(case, trial)?;
            Ok(Tried {
                attempt,
                passes_alone,
            })
        });
        tried.inspect_err(|error| harness = Err(error.clone()))
    }))
}

/// The attempts on the simulators among `devices`, all made at once. Under the runtime a simulator
/// keeps real time, and small scenarios spend most of it asleep. A layer that there are too few
/// threads for is left out.
pub fn side_by_side(
    devices: &[Device],
    cases: &[Case],
    trial: Trial,
) -> HashMap<(DeviceId, Layer), Attempts<'static>> {
    let ids = devices.iter().map(|device| device.id);
    let simulators = ids.filter(|id| matches!(id, DeviceId::Sim(_)));
    std::thread::scope(|scope| {
        let start = |(id, layer)| {
            let spawn = |share| {
                let job = move || Vec::from_iter(in_turn(id, layer, share, trial));
                std::thread::Builder::new().spawn_scoped(scope, job).ok()
            };
            let share = if layer == Layer::Runtime {
                SHARE
            } else {
                cases.len()
            };
            let threads: Option<Vec<_>> = cases.chunks(share).map(spawn).collect();
            Some(((id, layer), threads?))
        };
        let targets = simulators.flat_map(|id| LAYERS.map(|layer| (id, layer)));
        let join = |thread: ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| resume_unwind(panic))
        };
        let mut made = HashMap::<_, Attempts>::new();
        for (target, threads) in Vec::from_iter(targets.filter_map(start)) {
            let attempts: Vec<_> = threads.into_iter().flat_map(join).collect();
            made.insert(target, Box::new(attempts.into_iter()));
        }
        made
    })
}
