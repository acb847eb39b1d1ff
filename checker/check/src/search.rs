//! Runs a strategy on stateright, within a budget.

use super::{
    Options,
    fault::{Fault, Faults, Witness},
    host::Point,
    program::Program,
};
use stateright::{Checker, Model, Property};
use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

/// The default budget is this much work, where a state costs its steps and a fixed overhead.
const WORK: u64 = 2_000_000_000;
const STATE_OVERHEAD: u64 = 64;
/// How much more a step costs if threads share a queue, so that states need graphs of their own.
const SHARING_FACTOR: u64 = 32;
/// Stateright keeps a whole path with each state that waits for its visit. A search that could
/// need more bytes than this for them is far too large to finish.
const WAITING_BYTES: u64 = 1 << 30;

/// Which transitions a search takes. It records the faults that it meets.
pub(super) trait Strategy: Send + Sync + 'static {
    type Move: Copy + PartialEq + Send + Sync;

    /// The most moves in one schedule.
    fn depth(program: &Program) -> usize;

    fn start(program: &Program, faults: &Faults) -> Point;

    fn moves(program: &Program, faults: &Faults, point: &Point, moves: &mut Vec<Self::Move>);

    fn take(program: &Program, faults: &Faults, point: &mut Point, chosen: Self::Move);

    /// Whether the state after `last` and then `next` is sure to be reached the other way round.
    /// Of all the moves into a state, one must never count as a detour.
    fn is_detour(_: &Program, _: &Point, _last: Self::Move, _next: Self::Move) -> bool {
        false
    }
}

/// A state, and the move by which the search first came to it. Only the state is hashed.
#[derive(Clone, PartialEq)]
struct Visit<M> {
    point: Point,
    last: Option<M>,
}

impl<M> Hash for Visit<M> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.point.hash(hasher);
    }
}

pub(super) struct Searched {
    pub states: u64,
    pub is_exhaustive: bool,
    pub faults: BTreeMap<Fault, Witness>,
}

struct Search<S> {
    program: Arc<Program>,
    faults: Faults,
    budget: u64,
    /// The most moves from one state that [`WAITING_BYTES`] allows.
    widest: usize,
    visited: AtomicU64,
    gave_up: AtomicBool,
    strategy: PhantomData<S>,
}

impl<S: Strategy> Model for Search<S> {
    type State = Visit<S::Move>;
    type Action = S::Move;

    fn init_states(&self) -> Vec<Self::State> {
        let point = S::start(&self.program, &self.faults);
        vec![Visit { point, last: None }]
    }

    #[inline]
    fn actions(&self, Visit { point, last }: &Self::State, moves: &mut Vec<S::Move>) {
        S::moves(&self.program, &self.faults, point, moves);
        if self.visited.fetch_add(1, Relaxed) >= self.budget || moves.len() > self.widest {
            self.gave_up.store(true, Relaxed);
            moves.clear();
        }
        if let Some(last) = *last {
            moves.retain(|&next| !S::is_detour(&self.program, point, last, next));
        }
    }

    #[inline]
    fn next_state(&self, visit: &Self::State, chosen: S::Move) -> Option<Self::State> {
        let mut point = visit.point.clone();
        S::take(&self.program, &self.faults, &mut point, chosen);
        Some(Visit {
            point,
            last: Some(chosen),
        })
    }

    /// Stateright stops once every property has a counterexample, so faults are not properties.
    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always("budget", |search: &Self, _| {
            !search.gave_up.load(Relaxed)
        })]
    }
}

pub(super) fn run<S: Strategy>(program: &Arc<Program>, options: &Options) -> Searched {
    let shares = program.blocks.iter().any(|block| block.shares_a_queue);
    let size = program.places.len() as u64 * if shares { SHARING_FACTOR } else { 1 };
    let depth = S::depth(program) as u64 + 1;
    let waiting_state = depth * size_of::<usize>() as u64 / 2 + 2 * size;
    let search = Search::<S> {
        program: program.clone(),
        faults: Faults::default(),
        budget: options.budget.unwrap_or(WORK / (STATE_OVERHEAD + size)),
        widest: 1 + (WAITING_BYTES / depth / waiting_state) as usize,
        visited: AtomicU64::new(0),
        gave_up: AtomicBool::new(false),
        strategy: PhantomData,
    };
    let checker = search.checker().threads(options.threads.get());
    let checker = checker.spawn_dfs().join();
    Searched {
        states: checker.model().visited.load(Relaxed),
        is_exhaustive: !checker.model().gave_up.load(Relaxed),
        faults: checker.model().faults.take(),
    }
}
