//! What a run's threads, its host tasks and the watchdog share: the clock, the gates and the log.

use super::{findings::Run, patience::Patience};
use crate::outcome::Outcome;
use inflight_model::{
    Backend, Feature, GateId, Hold, Kind, Nanos, ThreadId,
    backend::{AnyBackend, AnyHandle, Error, SPIN_DEADLINE},
    history::{Call, Header, History, Record, Stalled, Trouble},
};
use inflight_scenario::Plan;
use parking_lot::Mutex;
use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

/// Who made a call, and for which step of the plan.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Origin {
    pub thread: Option<ThreadId>,
    pub step: Option<usize>,
}

#[derive(Default)]
pub(super) struct Log {
    pub records: Vec<Record>,
    steps: Vec<Option<usize>>,
    pub unexpected: Vec<usize>,
    pub lacked: Option<Outcome>,
    /// What each thread is in the middle of.
    pub doing: Vec<Option<(Origin, Stalled)>>,
    /// The call that was stalled when the watchdog opened the gates, and when that was.
    pub rescued: Option<(Origin, Stalled, Nanos)>,
}

pub(super) struct Session {
    pub backend: AnyBackend,
    /// Absent when time is virtual.
    started: Option<Instant>,
    /// How long the plan may rightly keep one call waiting.
    pub allowance: Duration,
    pub gates: OnceLock<Vec<(AnyHandle, AtomicBool)>>,
    pub log: Mutex<Log>,
    /// Counts the steps begun.
    pub progress: AtomicU64,
    /// Whether no further step is to be taken.
    pub is_cut_short: AtomicBool,
    pub is_abandoned: AtomicBool,
}

impl Log {
    #[inline]
    pub fn push(&mut self, origin: Origin, begin: Nanos, end: Nanos, call: Call) -> usize {
        self.records.push(Record {
            thread: origin.thread,
            begin,
            end,
            call,
        });
        self.steps.push(origin.step);
        self.records.len() - 1
    }
}

impl Session {
    pub fn new(backend: AnyBackend, plan: &Plan, extra: Duration) -> Self {
        let calls = plan.steps().len() + plan.scenario().queues.len();
        let started = backend.virtual_now().is_none().then(Instant::now);
        Self {
            started,
            backend,
            allowance: started.map_or(extra, |_| extra + Patience::allowance(plan.scenario())),
            gates: OnceLock::new(),
            log: Mutex::new(Log {
                records: Vec::with_capacity(calls),
                steps: Vec::with_capacity(calls),
                ..Log::default()
            }),
            progress: AtomicU64::new(0),
            is_cut_short: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
        }
    }

    pub fn is_virtual(&self) -> bool {
        self.started.is_none()
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        match self.started {
            Some(started) => started.elapsed().into(),
            None => self.backend.virtual_now().unwrap_or_default(),
        }
    }

    pub fn sleep(&self, duration: Nanos) -> Result<(), Error> {
        if self.is_virtual() {
            return self.backend.sleep(duration);
        }
        std::thread::sleep(duration.into());
        Ok(())
    }

    /// Tells the watchdog what a thread does next, if anything.
    #[inline]
    pub fn begin(&self, thread: ThreadId, doing: Option<(Origin, Stalled)>) {
        if !self.is_virtual() {
            self.progress.fetch_add(1, Ordering::Relaxed);
            let threads = &mut self.log.lock().doing;
            threads.resize(threads.len().max(thread.index() + 1), None);
            threads[thread.index()] = doing;
        }
    }

    /// Records a call that has just returned, and gives the record's position.
    #[inline]
    pub fn record(&self, origin: Origin, begin: Nanos, call: Call) -> usize {
        let end = self.now();
        self.log.lock().push(origin, begin, end, call)
    }

    pub fn record_trouble(&self, origin: Origin, trouble: Trouble) {
        self.record(
            origin,
            self.now(),
            Call::Trouble {
                what: String::new(),
                trouble,
            },
        );
    }

    /// Ends the run for lack of something that the contract has, or that the host should have had.
    pub fn note_lack(&self, error: &Error) {
        let why = match error {
            // A backend need not have the methods for these, although its API's contract has them.
            // And a gate that holds no command needs no feature, but cannot be made without one.
            Error::Lacks(feature)
                if Feature::DRIVER_CALLS.contains(*feature)
                    || !self.backend.describe().contract.has(*feature) =>
            {
                Outcome::Skipped(format!("no {feature}"))
            }
            Error::Unsupported(what) => Outcome::CutShort(format!("it needs {what}")),
            other => Outcome::CutShort(other.to_string()),
        };
        self.is_cut_short.store(true, Ordering::SeqCst);
        self.log.lock().lacked = Some(why);
    }

    pub fn gate(&self, gate: GateId) -> Result<&AnyHandle, Error> {
        let found = self.gates.get().and_then(|gates| gates.get(gate.index()));
        found
            .map(|(handle, _)| handle)
            .ok_or_else(|| Error::Misuse("the gate was never created".into()))
    }

    /// Whether the caller is the first to settle a gate.
    pub fn claim(&self, gate: GateId) -> bool {
        self.gates
            .get()
            .is_some_and(|gates| !gates[gate.index()].1.swap(true, Ordering::SeqCst))
    }

    /// Opens a gate that is still shut. The record comes first, in case the call never returns.
    pub fn open(&self, origin: Origin, gate: GateId) -> Result<(), Error> {
        if self.claim(gate) {
            self.record(origin, self.now(), Call::Open(gate));
            self.backend.open_gate(self.gate(gate)?)?;
        }
        Ok(())
    }

    /// Opens every gate. All the records come first: were the driver to hang in one of these calls,
    /// the gates after it would still look shut, and would excuse the hang.
    pub fn open_all(&self) {
        let gates = (0..self.gates.get().map_or(0, Vec::len)).map(GateId::at);
        let shut: Vec<_> = gates.filter(|&gate| self.claim(gate)).collect();
        for &gate in &shut {
            self.record(Origin::default(), self.now(), Call::Open(gate));
        }
        for gate in shut {
            _ = self
                .gate(gate)
                .and_then(|gate| self.backend.open_gate(gate));
        }
    }

    pub fn take_run(&self) -> Run {
        let now = self.now();
        let mut log = std::mem::take(&mut *self.log.lock());
        if let Some((origin, stalled, when)) = log.rescued {
            log.push(
                origin,
                when,
                when,
                Call::Trouble {
                    what: String::new(),
                    trouble: Trouble::Blocked(stalled),
                },
            );
        }
        if now > SPIN_DEADLINE && !self.is_virtual() {
            for at in 0..log.records.len() {
                let deadline = log.records[at].begin + SPIN_DEADLINE;
                if let Call::Submit(submit) = &log.records[at].call
                    && let (Kind::Kernel, Some(Hold::During(gate))) = (submit.kind, submit.hold)
                    && deadline < now
                {
                    log.push(Origin::default(), deadline, deadline, Call::Open(gate));
                    log.unexpected
                        .retain(|&answer| log.records[answer].end < deadline);
                }
            }
        }
        let description = self.backend.describe();
        let header = Header {
            device: description.name.clone(),
            stamps_wrap: description.stamps_wrap,
            ..Header::new(description.contract.api)
        };
        Run {
            history: History {
                header,
                records: log.records,
            },
            contract: description.contract,
            steps: log.steps,
            unexpected: log.unexpected,
            lacked: log.lacked,
        }
    }
}
