//! Happens-before between host threads and commands.

use crate::{
    Actor, InvalidEvent, SignalId,
    clock::{ClockAllocator, Epoch, VectorClock},
    trie::Trie,
};
use inflight_model::{CommandId, Order, QueueId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, Hasher},
    sync::Arc,
};

type Result<T = ()> = std::result::Result<T, InvalidEvent>;

/// A point of a run, with what is before it for certain and what may be.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub clock: VectorClock,
    unseen: Unseen,
}

impl Point {
    /// Whether synchronisation that the trace does not show could order `epoch` before this.
    pub fn may_follow(&self, epoch: Epoch) -> bool {
        (self.unseen.0.as_ref()).is_some_and(|it| epoch.count <= it.1.get(epoch.component))
    }
}

/// All that actors with unseen synchronisation had done or learnt by some time. It only grows, so
/// the later of two versions, which has the higher number, is their join.
#[derive(Clone, Debug, Default)]
struct Unseen(Option<Arc<(u64, Trie)>>);

impl Unseen {
    #[inline]
    fn join(&mut self, other: &Self) {
        let version = |it: &Self| it.0.as_ref().map(|it| it.0);
        if version(self) < version(other) {
            self.clone_from(other);
        }
    }

    fn add(&mut self, clock: &VectorClock) {
        let (version, known) = Arc::make_mut(self.0.get_or_insert_default());
        *version += 1;
        clock.add_to(known);
    }
}

struct State {
    /// Of a command that has not started, its submission.
    point: Point,
    /// Whether another may know its clock, so that its next access needs a new one.
    is_published: bool,
    is_unseen: bool,
    queue: Option<QueueId>,
    /// The dependencies of a command that has not started.
    pending: Option<SmallVec<[CommandId; 4]>>,
    /// The submission of a copy that may read its source then.
    upload: Option<Box<Point>>,
}

impl State {
    fn new(point: Point) -> Self {
        Self {
            point,
            is_published: false,
            is_unseen: false,
            queue: None,
            pending: None,
            upload: None,
        }
    }
}

type States = HashMap<Actor, State, BuildHasherDefault<NearbyIds>>;

/// Keeps each run of 16 ids together in a table, so that few of a million commands miss the cache.
#[derive(Default)]
struct NearbyIds(u64);

impl Hasher for NearbyIds {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let mut number = [0; 8];
        let length = bytes.len().min(8);
        number[..length].copy_from_slice(&bytes[..length]);
        self.0 = self
            .0
            .wrapping_mul(1_000_003)
            .wrapping_add(u64::from_le_bytes(number));
    }

    /// The table takes its place from the low bits, and a tag from the high ones.
    #[inline]
    fn finish(&self) -> u64 {
        ((self.0 >> 4).wrapping_mul(0x9E37_79B9_7F4A_7C15) << 4 | self.0 & 15) ^ self.0 << 57
    }
}

/// Where an actor is as it accesses memory.
pub(crate) struct Position<'a> {
    pub point: &'a Point,
    pub queue: Option<QueueId>,
    pub upload: Option<&'a Point>,
}

#[derive(Default)]
pub(crate) struct Actors {
    clocks: ClockAllocator,
    states: States,
    queues: FxHashMap<QueueId, Order>,
    signals: FxHashMap<SignalId, Point>,
    unseen: Unseen,
    /// The last actor with unseen synchronisation to act. `unseen` takes in its clock only when
    /// another acts, so a program with one thread pays nothing.
    last_unseen: Option<Actor>,
}

impl Actors {
    pub fn add_queue(&mut self, queue: QueueId, order: Order) {
        self.queues.insert(queue, order);
    }

    /// Where a thread or a command that has started is now.
    pub fn point(&self, actor: Actor) -> Option<&Point> {
        let state = self.states.get(&actor)?;
        state.pending.is_none().then_some(&state.point)
    }

    /// The state of an actor that is about to act. A new thread begins after `origin`.
    #[inline]
    fn enter(
        &mut self,
        actor: Actor,
        origin: Option<&Point>,
    ) -> Result<(&mut State, &mut ClockAllocator)> {
        if self.last_unseen.is_some_and(|last| last != actor)
            && self.states.get(&actor).is_some_and(|it| it.is_unseen)
        {
            self.switch_to(actor);
        }
        let state = match actor {
            Actor::Thread(_) => self.states.entry(actor).or_insert_with(|| {
                State::new(Point {
                    clock: self.clocks.next(None, origin.map(|it| &it.clock)),
                    unseen: Unseen::default(),
                })
            }),
            Actor::Command(id) => match self.states.get_mut(&actor) {
                Some(state) if state.pending.is_none() => state,
                Some(_) => return Err(InvalidEvent::NotStarted(id)),
                None => return Err(InvalidEvent::UnknownCommand(id)),
            },
        };
        Ok((state, &mut self.clocks))
    }

    /// Lets `actor` learn, unseen, all that other such actors know.
    fn switch_to(&mut self, actor: Actor) {
        let last = self
            .last_unseen
            .replace(actor)
            .filter(|last| *last != actor);
        if let Some(last) = last.and_then(|last| self.states.get_mut(&last)) {
            self.unseen.add(&last.point.clock);
            last.is_published = true;
        }
        if let Some(state) = self.states.get_mut(&actor) {
            state.point.unseen.join(&self.unseen);
        }
    }

    pub fn mark_unseen(&mut self, actor: Actor) -> Result {
        self.enter(actor, None)?.0.is_unseen = true;
        self.switch_to(actor);
        Ok(())
    }

    #[inline]
    fn publish(&mut self, actor: Actor) -> Result<Point> {
        let (state, _) = self.enter(actor, None)?;
        state.is_published = true;
        Ok(state.point.clone())
    }

    #[inline]
    pub fn submit(
        &mut self,
        by: Actor,
        command: CommandId,
        queue: QueueId,
        after: SmallVec<[CommandId; 4]>,
        may_read_at_once: bool,
    ) -> Result {
        let point = self.publish(by)?;
        let state = State {
            queue: Some(queue),
            pending: Some(after),
            upload: may_read_at_once.then(|| Box::new(point.clone())),
            ..State::new(point)
        };
        match self.states.insert(Actor::Command(command), state) {
            Some(_) => Err(InvalidEvent::RepeatedCommand(command)),
            None => Ok(()),
        }
    }

    #[inline]
    pub fn start(&mut self, command: CommandId) -> Result {
        let state = find(&self.states, command)?;
        let (Some(after), Some(queue)) = (&state.pending, state.queue) else {
            return Err(InvalidEvent::RepeatedCommand(command));
        };
        let order = self
            .queues
            .get(&queue)
            .ok_or(InvalidEvent::UnknownQueue(queue))?;
        let after = started(&self.states, after)?;
        let previous =
            (after.first()).filter(|it| *order == Order::InOrder && it.queue == Some(queue));
        // Later commands go first: they often know the earlier ones, which then need no join.
        let earlier = after.iter().rev().chain([&state]).map(|it| &it.point);
        let point = join(&mut self.clocks, previous.map(|it| &it.point), earlier);
        drop(after);
        if let Some(state) = self.states.get_mut(&Actor::Command(command)) {
            (state.point, state.pending) = (point, None);
        }
        Ok(())
    }

    #[inline]
    pub fn synchronise(&mut self, by: Actor, commands: &[CommandId]) -> Result {
        let own = self.enter(by, None)?.0.point.clone();
        let finished = started(&self.states, commands)?;
        let point = join(
            &mut self.clocks,
            Some(&own),
            finished.iter().rev().map(|it| &it.point),
        );
        drop(finished);
        let (state, _) = self.enter(by, None)?;
        (state.point, state.is_published) = (point, false);
        Ok(())
    }

    /// Orders `by` after `earlier`.
    pub fn follow(&mut self, by: Actor, earlier: Option<&Point>) -> Result {
        let (state, clocks) = self.enter(by, earlier)?;
        let Some(earlier) = earlier else {
            return Ok(());
        };
        state.point.unseen.join(&earlier.unseen);
        if !earlier.clock.precedes(&state.point.clock) {
            state.point.clock = clocks.next(Some(&state.point.clock), [&earlier.clock]);
            state.is_published = false;
        }
        Ok(())
    }

    pub fn signal(&mut self, by: Actor, signal: SignalId) -> Result {
        let mut point = self.publish(by)?;
        if let Some(earlier) = self.signals.get(&signal) {
            point.unseen.join(&earlier.unseen);
            if !earlier.clock.precedes(&point.clock) {
                point.clock = self.clocks.next(None, [&point.clock, &earlier.clock]);
            }
        }
        self.signals.insert(signal, point);
        Ok(())
    }

    pub fn await_signal(&mut self, by: Actor, signal: SignalId) -> Result {
        self.follow(by, self.signals.get(&signal).cloned().as_ref())
    }

    #[inline]
    pub fn access(&mut self, by: Actor, is_write: bool) -> Result<Position<'_>> {
        let (state, clocks) = self.enter(by, None)?;
        if state.is_published {
            state.point.clock = clocks.next(Some(&state.point.clock), []);
        }
        // Whoever observes a thread's write follows only what came before it. A command's accesses
        // are in no known order, so they share a clock.
        state.is_published = is_write && matches!(by, Actor::Thread(_));
        Ok(Position {
            point: &state.point,
            queue: state.queue,
            upload: state.upload.as_deref(),
        })
    }

    pub fn forget(&mut self, actor: Actor) {
        if let Some(state) = self.states.remove(&actor)
            && self.last_unseen == Some(actor)
        {
            self.unseen.add(&state.point.clock);
        }
    }

    pub fn forget_signal(&mut self, signal: SignalId) {
        self.signals.remove(&signal);
    }
}

#[inline]
fn find(states: &States, command: CommandId) -> Result<&State> {
    (states.get(&Actor::Command(command))).ok_or(InvalidEvent::UnknownCommand(command))
}

#[inline]
fn started<'a>(states: &'a States, commands: &[CommandId]) -> Result<SmallVec<[&'a State; 4]>> {
    let mut started = SmallVec::new();
    for &command in commands {
        let state = find(states, command)?;
        if state.pending.is_none() {
            started.push(state);
        }
    }
    Ok(started)
}

/// A new point after `previous`, whose clock component it continues, and after all of `earlier`.
#[inline]
fn join<'a>(
    clocks: &mut ClockAllocator,
    previous: Option<&'a Point>,
    earlier: impl Iterator<Item = &'a Point> + Clone,
) -> Point {
    let mut unseen = Unseen::default();
    for point in earlier.clone().chain(previous) {
        unseen.join(&point.unseen);
    }
    let clock = clocks.next(previous.map(|it| &it.clock), earlier.map(|it| &it.clock));
    Point { clock, unseen }
}
