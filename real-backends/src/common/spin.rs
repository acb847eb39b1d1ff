//! Deadlines for spinning kernels in languages that have no clock.
//!
//! A host thread counts ticks in a word that the kernels watch beside their gate's flag.

use super::{Flag, FlagPool};
use inflight_model::backend::{Error, Result, SPIN_DEADLINE};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(50);
/// One more than the deadline, since a kernel may start just before a tick.
const PATIENCE: u32 = (SPIN_DEADLINE.0 / TICK.as_nanos() as u64) as u32 + 1;

/// What a spinning kernel is given. It waits until `*gate` reaches `target` or `*ticks` has grown
/// by `patience`, and then adds one to `*departures`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Spin {
    pub gate: *mut u32,
    pub ticks: *mut u32,
    pub departures: *mut u32,
    pub target: u32,
    pub patience: u32,
}

/// The spinning kernels of one device.
pub(crate) struct Spinners {
    ticks: Flag,
    departures: Flag,
    launches: AtomicU32,
    stop: Sender<()>,
    ticker: JoinHandle<()>,
}

impl Spinners {
    /// Starts the ticks. [`stop`](Self::stop) must come before the pool's pages are freed.
    pub(crate) fn start(pool: &FlagPool) -> Result<Self> {
        let (ticks, departures) = (pool.take()?, pool.take()?);
        departures.word().store(0, Release);
        let (stop, stopped) = mpsc::channel();
        let tick = move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                ticks.word().fetch_add(1, Relaxed);
            }
        };
        let ticker = thread::Builder::new().name("inflight-ticks".into());
        let ticker = ticker
            .spawn(tick)
            .map_err(|error| Error::Unsupported(format!("another host thread: {error}")))?;
        Ok(Self {
            ticks,
            departures,
            launches: AtomicU32::new(0),
            stop,
            ticker,
        })
    }

    /// The arguments for one more kernel that spins on `gate`.
    pub(crate) fn arguments(&self, gate: Flag) -> Spin {
        self.launches.fetch_add(1, Relaxed);
        Spin {
            gate: gate.address(),
            ticks: self.ticks.address(),
            departures: self.departures.address(),
            target: gate.target,
            patience: PATIENCE,
        }
    }

    /// Stops the ticks, and tells whether every kernel has done with the flags.
    pub(crate) fn stop(self) -> bool {
        drop(self.stop);
        self.ticker.join().is_ok()
            && self.departures.word().load(Acquire) == self.launches.into_inner()
    }
}
