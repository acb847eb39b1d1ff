//! The simulated device's time, and the steps that it takes inside the host's calls.

use crate::{Chooser, Effect, Host, Pace, Seeded, SimOptions};
use inflight_model::machine::Engine;
use inflight_model::{
    CommandId, Feature, GateId, Kind, Nanos, QueueId, Stamps, Status, Target,
    backend::{AsyncError, Callback, Error, Result},
    machine::{GateState, LegacyOrder, Phase, Step},
};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

/// The virtual time that one step of the device takes.
const STEP_TIME: Nanos = Nanos::micros(1);

pub(crate) struct Pending {
    /// Absent while some thread performs it.
    pub effect: Option<Effect>,
    pub stamps: Option<Arc<Mutex<Stamps>>>,
    pub callbacks: Vec<Callback>,
}

#[derive(Default)]
pub(crate) struct QueueLog {
    pub errors: Vec<AsyncError>,
    pub first_failure: Option<CommandId>,
    /// What it has recorded, while it records.
    pub recorded: Option<Vec<Effect>>,
}

pub(crate) struct State {
    pub engine: Engine<Pending>,
    pub queues: Vec<QueueLog>,
    pub legacy: LegacyOrder,
    /// The commands whose events have a callback, some of which may have finished.
    pub called_back: Vec<CommandId>,
    pub gate_callbacks: Vec<(GateId, Callback)>,
    /// Why each command failed that did so by its own fault.
    causes: BTreeMap<CommandId, AsyncError>,
    timers: BinaryHeap<Reverse<(Nanos, GateId)>>,
    pub submissions: u32,
    /// Queries since the last submission that found their target unfinished.
    pub fruitless_queries: u32,
    choices: Seeded,
}

impl State {
    /// The error of a command that has failed.
    pub fn outcome(&self, command: CommandId) -> Result<()> {
        if self.engine.state().phase(command) != Phase::Failed {
            return Ok(());
        }
        let cause = self.causes.get(&command).map(AsyncError::to_string);
        Err(Error::Failed(cause.unwrap_or("the command failed".into())))
    }
}

pub(crate) type Locked<'a> = MutexGuard<'a, State>;

pub(crate) struct Device {
    pub options: SimOptions,
    pub state: Mutex<State>,
    changed: Condvar,
    /// Virtual time, and when the first timer is due. They change only under the lock or in
    /// lockstep, and are kept outside the lock since the host reads the time twice in every call.
    time: AtomicU64,
    next_timer: AtomicU64,
    /// Present when time is real.
    created: Option<Instant>,
}

impl Device {
    pub fn new(options: SimOptions) -> Self {
        let state = State {
            engine: Engine::new(options.contract),
            queues: Vec::new(),
            legacy: LegacyOrder::default(),
            called_back: Vec::new(),
            gate_callbacks: Vec::new(),
            causes: BTreeMap::default(),
            timers: BinaryHeap::new(),
            submissions: 0,
            fruitless_queries: 0,
            choices: Seeded::new(if let Pace::Random(seed) = options.pace {
                seed
            } else {
                0
            }),
        };
        Self {
            options,
            state: Mutex::new(state),
            changed: Condvar::new(),
            time: AtomicU64::new(0),
            next_timer: AtomicU64::new(Nanos::NEVER.0),
            created: (options.host == Host::Threads).then(Instant::now),
        }
    }

    #[inline]
    fn now(&self) -> Nanos {
        Nanos(self.time.load(Relaxed))
    }

    /// Lets virtual time pass, and says whether a timer may be due.
    #[inline]
    fn tick(&self, duration: Nanos) -> bool {
        let now = self.now() + duration;
        self.time.store(now.0, Relaxed);
        now.0 >= self.next_timer.load(Relaxed)
    }

    /// Lets virtual time pass.
    #[inline]
    pub fn pass(&self, state: &mut State, duration: Nanos) {
        if self.tick(duration) {
            self.fire_timers(state);
        }
    }

    /// Lets virtual time pass in lockstep, and returns the present.
    #[inline]
    pub fn read_time(&self, duration: Nanos) -> Nanos {
        if self.tick(duration) {
            self.fire_timers(&mut self.state.lock());
        }
        self.now()
    }

    pub fn set_timer(&self, state: &mut State, when: Nanos, gate: GateId) {
        state.timers.push(Reverse((when, gate)));
        self.next_timer.fetch_min(when.0, Relaxed);
    }

    #[cold]
    fn fire_timers(&self, state: &mut State) {
        while let Some(&Reverse((_, gate))) =
            state.timers.peek().filter(|timer| timer.0.0 <= self.now())
        {
            state.timers.pop();
            state.engine.settle_gate(gate, GateState::Open);
        }
        let next = state.timers.peek().map_or(Nanos::NEVER, |timer| timer.0.0);
        self.next_timer.store(next.0, Relaxed);
    }

    pub fn stamp(&self) -> Nanos {
        self.options.clock.read(
            self.created
                .map_or(self.now(), |created| created.elapsed().into()),
        )
    }

    /// Takes the steps that the pace takes unasked, and wakes the threads that wait.
    #[inline]
    pub fn idle(&self, state: &mut Locked) {
        if !state.gate_callbacks.is_empty() {
            call_back_gates(state);
        }
        self.drift(state);
        self.changed.notify_all();
    }

    /// Takes the steps that the pace takes unasked. A query that leads to none wakes no thread.
    #[inline]
    pub fn drift(&self, state: &mut Locked) {
        match self.options.pace {
            _ if state.engine.state().is_lost() => self.exhaust(state),
            Pace::Eager => self.exhaust(state),
            Pace::Latest => {}
            Pace::Random(_) => {
                for _ in 0..state.choices.choose(4) {
                    let ready = state.engine.ready().len() as u32;
                    if ready == 0 {
                        break;
                    }
                    let pick = state.choices.choose(ready) as usize;
                    let step = state
                        .engine
                        .ready()
                        .get(pick)
                        .and_then(|&command| state.engine.next_step(command).ok());
                    step.into_iter()
                        .for_each(|step| _ = self.take_if_owed(state, step));
                }
            }
        }
    }

    fn exhaust(&self, state: &mut Locked) {
        let mut busy = 0;
        while let Some(Ok(step)) = state
            .engine
            .ready()
            .get(busy)
            .map(|&command| state.engine.next_step(command))
        {
            busy = if self.take(state, step) { 0 } else { busy + 1 };
        }
    }

    /// Takes the steps that polling is owed: more with each query, so that a long poll stays cheap.
    pub fn poll(&self, state: &mut Locked, target: Target) {
        state.fruitless_queries += 1;
        let steps = if self.options.contract.polls_end() {
            1u32 << (state.fruitless_queries / 4).min(20)
        } else {
            0
        };
        for _ in 0..steps {
            if !Self::awaited(state, target, CommandId(u32::MAX))
                .is_some_and(|command| self.advance(state, command))
            {
                break;
            }
        }
    }

    /// Blocks until the target has finished.
    pub fn wait(&self, state: &mut Locked, queue: QueueId, target: Target) -> Result<()> {
        state.engine.flush(queue);
        self.idle(state);
        let submitted = state.engine.machine().graph.next_command();
        while let Some(command) = Self::awaited(state, target, submitted) {
            if self.advance(state, command) {
                continue;
            } else if self.options.host == Host::Threads {
                self.changed.wait(state);
            } else {
                let &Reverse((when, _)) = state.timers.peek().ok_or(Error::WouldHang)?;
                self.pass(state, when - self.now());
            }
        }
        self.idle(state);
        Ok(())
    }

    /// An unfinished command of the target, among those before `limit`.
    fn awaited(state: &State, target: Target, limit: CommandId) -> Option<CommandId> {
        match target {
            Target::Event(command) => state
                .engine
                .state()
                .phase(command)
                .is_pending()
                .then_some(command),
            Target::Queue(queue) => state
                .engine
                .oldest_pending(queue)
                .filter(|oldest| *oldest < limit),
        }
    }

    /// Takes a step toward a command or, if a gate is in the way, toward a callback that may open it.
    fn advance(&self, state: &mut Locked, command: CommandId) -> bool {
        if self.step_toward(state, command) {
            return true;
        }
        let State {
            called_back,
            engine,
            ..
        } = &mut **state;
        called_back.retain(|&command| engine.state().phase(command).is_pending());
        (called_back.clone().into_iter()).any(|command| self.step_toward(state, command))
    }

    fn step_toward(&self, state: &mut Locked, command: CommandId) -> bool {
        state
            .engine
            .step_toward(command)
            .is_ok_and(|step| self.take_if_owed(state, step))
    }

    #[inline]
    fn take_if_owed(&self, state: &mut Locked, step: Step) -> bool {
        (self.options.pace == Pace::Eager
            || state.engine.machine().is_owed(state.engine.state(), step))
            && self.take(state, step)
    }

    /// Takes a step, unless another thread is in the middle of that command.
    fn take(&self, state: &mut Locked, mut step: Step) -> bool {
        let command = step.command();
        let Some(pending) = state
            .engine
            .payload(command)
            .filter(|pending| pending.effect.is_some())
        else {
            return false;
        };
        let stamps = pending.stamps.clone();
        let effect = pending.effect.take_if(|_| !matches!(step, Step::Start(_)));
        let node = state.engine.machine().graph.node(command);
        let (queue, kind) = (node.queue, node.kind);
        let error = match (step, effect) {
            (Step::Finish(_), Some(effect)) if effect.is_foreign() => {
                let error = MutexGuard::unlocked(state, || effect.perform()).err();
                if error.is_some() && kind != Kind::HostTask {
                    step = Step::Fail(command);
                }
                error
            }
            (Step::Finish(_), Some(effect)) => effect
                .perform()
                .inspect_err(|_| step = Step::Fail(command))
                .err(),
            // A user's closure may own handles whose release calls the device.
            (_, Some(effect)) if effect.is_foreign() => MutexGuard::unlocked(state, || {
                drop(effect);
                None
            }),
            _ => None,
        };
        self.pass(state, STEP_TIME);
        if let Some(stamps) = stamps {
            let (now, mut stamps) = (self.stamp(), stamps.lock());
            *if matches!(step, Step::Start(_)) {
                &mut stamps.start
            } else {
                &mut stamps.end
            } = now;
        }
        let ended = state
            .engine
            .payload(command)
            .filter(|_| !matches!(step, Step::Start(_)));
        let callbacks = ended.map(|pending| std::mem::take(&mut pending.callbacks));
        state.engine.apply(step);
        self.changed.notify_all();
        if let Step::Fail(_) = step {
            state.causes.extend(error.clone().map(|why| (command, why)));
            state.queues[queue.index()]
                .first_failure
                .get_or_insert(command);
        }
        let log = &mut state.queues[queue.index()];
        log.errors
            .extend(error.filter(|_| self.options.contract.has(Feature::AsyncErrors)));
        for callback in callbacks.into_iter().flatten() {
            let status = state.engine.status(command);
            MutexGuard::unlocked(state, move || callback(status));
        }
        true
    }
}

/// Calls the callbacks of the gates that have opened or failed.
fn call_back_gates(state: &mut Locked) {
    for (gate, callback) in std::mem::take(&mut state.gate_callbacks) {
        match state.engine.state().gate(gate) {
            GateState::Shut => state.gate_callbacks.push((gate, callback)),
            GateState::Open => MutexGuard::unlocked(state, move || callback(Status::Complete)),
            GateState::Failed => MutexGuard::unlocked(state, move || callback(Status::Failed)),
        }
    }
}
