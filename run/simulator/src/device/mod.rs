//! The one device of a process.

mod execute;
mod host_access;
mod idle;
mod lifetime;
mod lock;
mod step;
mod stuck;
mod submit;
mod wait;

pub(crate) use lock::{Locked, is_forked, is_shown_lost};
pub use wait::{Answer, Awaited};

use crate::{
    Address, Allocation, Condition, Signal, Ticket, Work, channel,
    findings::Findings,
    memory::{Act, Guards, Memory},
    schedule::Policy,
    ticket::Point,
};
use inflight_model::machine::Engine;
use inflight_model::{Api, CommandId, GateId, Nanos, machine::QueueTail};
use inflight_races::{ClockAllocator, VectorClock};
use smallvec::SmallVec;
use std::{cell::Cell, collections::VecDeque, ops::Range, sync::Arc, time::Instant};

/// The virtual time that a call takes.
const CALL_TIME: Nanos = Nanos::micros(1);

thread_local! {
    /// When this thread last submitted, if it has done nothing else with the device since.
    static LAST_SUBMISSION: Cell<Option<Nanos>> = const { Cell::new(None) };
}

/// It is absent while its command is being stepped.
type Payload = Option<Box<Command>>;

pub(crate) struct Device {
    api: Api,
    engine: Engine<Payload>,
    policy: Policy,
    queues: Vec<Queue>,
    numbered_queues: u32,
    pub allocator: ClockAllocator,
    /// All that the host is ordered after, and its virtual time.
    pub host: Point,
    latest_end: Nanos,
    pub memory: Memory,
    pub guards: Guards,
    /// The host ranges of the command that is running.
    pub to_guard: Vec<(Allocation, Range<Address>, Arc<Act>)>,
    pub findings: Findings,
    /// Held commands, oldest first. Some have finished.
    held: VecDeque<CommandId>,
    /// The bytes that unfinished commands keep for their uploads.
    staged_bytes: usize,
    /// Every command that is neither held nor blocked, among some that are.
    due: VecDeque<CommandId>,
    /// Commands that wait for memory to change, in the order of their turns to look.
    polling: VecDeque<CommandId>,
    /// Callbacks that are being told of a fault.
    failing_callbacks: usize,
    /// Counts everything that could end a wait.
    changes: u64,
    idle: idle::Idle,
    watch: stuck::Watch,
}

struct Queue {
    tail: QueueTail<Ticket>,
    /// What schedules call it, from its first command on.
    number: Option<u32>,
}

struct Command {
    ticket: Ticket,
    work: Work,
    /// Its dependencies, until it starts. The first continues its lane if `follows_first`.
    after: SmallVec<[Ticket; 2]>,
    follows_first: bool,
    /// The conditions still to hold, last first, and the gate that stands for them in the model.
    until: Vec<Condition>,
    gate: Option<GateId>,
    sets: Vec<Signal>,
    is_held: bool,
    /// The host at the submission, and from its start on the command itself.
    at: Point,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Only the model can hold it.
    Free,
    /// A kernel that has yielded, and since when it has been polling if it has.
    Polling(Option<Instant>),
    /// A host function that has been running since then.
    OnHost(Instant),
}

impl Device {
    fn new(api: Api) -> Self {
        channel::join(api);
        let mut allocator = ClockAllocator::default();
        let host = Point {
            moment: allocator.next(None, []),
            time: CALL_TIME,
        };
        Self {
            api,
            engine: Engine::new(api.contract()),
            policy: Policy::new(channel::settings().schedule),
            queues: Vec::new(),
            numbered_queues: 0,
            allocator,
            host,
            latest_end: Nanos(0),
            memory: Memory::default(),
            guards: Guards::new(),
            to_guard: Vec::new(),
            findings: Findings::new(api),
            held: VecDeque::new(),
            staged_bytes: 0,
            due: VecDeque::new(),
            polling: VecDeque::new(),
            failing_callbacks: 0,
            changes: 0,
            idle: idle::Idle::new(),
            watch: stuck::Watch::new(),
        }
    }

    /// The time of a submission.
    ///
    /// A wait takes no real time, so another thread's could move the clock far on between two
    /// submissions and undo their overlap. A thread sees that only once it waits or asks itself.
    fn tick_submission(&mut self) -> Nanos {
        let time = LAST_SUBMISSION.get().unwrap_or(self.host.time) + CALL_TIME;
        LAST_SUBMISSION.set(Some(time));
        self.host.time = self.host.time.max(time);
        time
    }

    /// Lets the time of any other call pass.
    pub fn tick(&mut self) -> Nanos {
        LAST_SUBMISSION.set(None);
        self.host.time = self.host.time + CALL_TIME;
        self.host.time
    }

    fn command(&mut self, id: CommandId) -> Option<&mut Command> {
        self.engine.payload(id)?.as_deref_mut()
    }

    fn is_known(&self, point: &Point) -> bool {
        point.moment.precedes(&self.host.moment)
    }

    /// Orders the host after `point`.
    fn learn(&mut self, point: &Point) {
        self.host.time = self.host.time.max(point.time);
        self.learn_moment(&point.moment);
    }

    pub fn learn_moment(&mut self, moment: &VectorClock) {
        if !moment.precedes(&self.host.moment) {
            let next = self.allocator.next(Some(&self.host.moment), [moment]);
            let before = std::mem::replace(&mut self.host.moment, next);
            self.guards.lift_before(&self.host.moment, &before);
        }
    }

    /// Orders `point` after `earlier`.
    fn order_after(&mut self, point: &mut Point, earlier: &Point) {
        point.time = point.time.max(earlier.time);
        if !earlier.moment.precedes(&point.moment) {
            point.moment = self.allocator.next(Some(&point.moment), [&earlier.moment]);
        }
    }
}
