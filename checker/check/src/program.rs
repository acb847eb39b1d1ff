//! A scenario with the tables that hold under every schedule.

use super::{gates::Gates, order::Order};
use inflight_model::{CommandId, Contract, Flushing, Kind, QueueId, Rule, Target, ThreadId};
use inflight_scenario::{Action, Implied, Scenario, blocks};
use rustc_hash::FxHashMap;
use std::ops::Range;

pub(super) struct Program {
    pub scenario: Scenario,
    pub contract: Contract,
    /// One for each step.
    pub places: Vec<Place>,
    pub blocks: Vec<Block>,
    /// The step that submits each command.
    pub submissions: Vec<usize>,
    pub gates: Gates,
    pub implied: Implied,
    /// The order of the file.
    pub order: Order,
}

/// Where a step stands among the threads.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Its block and its thread's position there, unless it is on the main thread.
    pub strand: Option<(u32, u32)>,
    /// Its thread's next step, or the end of the block.
    pub next: u32,
    /// Its queue, if it matters whether another thread gets there first.
    pub shared: Option<QueueId>,
}

/// Steps of threads that run together.
#[derive(Default)]
pub(super) struct Block {
    pub steps: Range<usize>,
    /// The first step of each thread.
    pub firsts: Vec<u32>,
    pub shares_a_queue: bool,
    pub settles_a_gate: bool,
    pub holds_a_command: bool,
    /// Whether one thread's wait can change the answer to another's probe.
    pub is_watched: bool,
}

impl Program {
    pub fn new(scenario: Scenario, contract: Contract) -> Self {
        let place = |step| Place {
            strand: None,
            next: step as u32 + 1,
            shared: None,
        };
        let steps = 0..scenario.steps.len();
        let is_submission = |&at: &usize| matches!(scenario.steps[at].action, Action::Submit(_));
        let mut this = Self {
            contract,
            places: steps.clone().map(place).collect(),
            blocks: Vec::new(),
            submissions: steps.filter(is_submission).collect(),
            gates: Gates::default(),
            implied: Implied::of(&scenario),
            order: Order::default(),
            scenario,
        };
        this.gates = Gates::of(&this.scenario);
        let lengths: Vec<usize> = blocks(&this.scenario.steps).map(<[_]>::len).collect();
        let mut start = 0;
        for length in lengths {
            if this.thread(start) != ThreadId::MAIN {
                this.add_block(start..start + length);
            }
            start += length;
        }
        this.order = Order::of_file(&this);
        this
    }

    fn add_block(&mut self, steps: Range<usize>) {
        let mut block = Block::default();
        let mut lasts = FxHashMap::<ThreadId, (u32, usize)>::default();
        // For each queue: its first user, whether it has another, and whether any submits.
        let mut usage = FxHashMap::<QueueId, (ThreadId, bool, bool)>::default();
        for step in steps.clone() {
            let (thread, action) = (self.thread(step), self.action(step));
            let (strand, last) = lasts.entry(thread).or_insert_with(|| {
                block.firsts.push(step as u32);
                (block.firsts.len() as u32 - 1, step)
            });
            self.places[std::mem::replace(last, step)].next = step as u32;
            self.places[step].next = steps.end as u32;
            self.places[step].strand = Some((self.blocks.len() as u32, *strand));
            if let Some(queue) = self.queue_of(action) {
                let (first, has_another, submits) =
                    usage.entry(queue).or_insert((thread, false, false));
                *has_another |= *first != thread;
                *submits |= matches!(action, Action::Submit(_));
            }
            block.settles_a_gate |= action.settles().is_some();
            block.holds_a_command |=
                matches!(action, Action::Submit(id) if self.scenario.command(id).hold.is_some());
        }
        for step in steps.clone() {
            let queue = self.queue_of(self.action(step));
            self.places[step].shared =
                queue.filter(|queue| matches!(usage[queue], (_, true, true)));
            block.shares_a_queue |= self.places[step].shared.is_some();
        }
        let mut probes = steps.clone().filter_map(|at| self.probes(self.action(at)));
        let passes_events = steps
            .clone()
            .any(|at| matches!(self.action(at), Action::Receive(_)));
        block.is_watched = probes.any(|target| match target {
            Target::Event(id) => {
                block.shares_a_queue || passes_events || self.submissions[id.index()] < steps.start
            }
            Target::Queue(_) => true,
        });
        self.blocks.push(Block { steps, ..block });
    }

    #[inline]
    pub fn action(&self, step: usize) -> Action {
        self.scenario.steps[step].action
    }

    /// Whether a failure may lose the device, after which commands end in any order.
    pub fn may_be_lost(&self) -> bool {
        self.contract.promises(Rule::StickyFault) && self.scenario.breaks_device()
    }

    pub fn thread(&self, step: usize) -> ThreadId {
        self.scenario.steps[step].thread
    }

    /// The block of a step that is not on the main thread.
    #[inline]
    pub fn block(&self, step: usize) -> Option<&Block> {
        let (block, _) = self.places.get(step)?.strand?;
        Some(&self.blocks[block as usize])
    }

    /// What must finish before the action returns.
    #[inline]
    pub fn awaits(&self, action: Action) -> Option<Target> {
        match action {
            Action::Wait(target) | Action::Poll(target) => Some(target),
            Action::Stamps(id) if self.contract.stamps_block => {
                let queue = &self.scenario.queues[self.scenario.command(id).queue.index()];
                queue.options.profiling.then_some(Target::Event(id))
            }
            _ => None,
        }
    }

    /// What the action looks at, if it is at fault when that is in the wrong phase.
    #[inline]
    pub fn probes(&self, action: Action) -> Option<Target> {
        match action {
            Action::Status(id, Some(_)) => Some(Target::Event(id)),
            Action::Empty(queue, Some(_)) => Some(Target::Queue(queue)),
            Action::Drop(target) if !self.contract.promises(Rule::DropKeepsWork) => Some(target),
            _ => None,
        }
    }

    /// The queue whose work the action hands to the device.
    pub fn flushes(&self, action: Action) -> Option<QueueId> {
        match (action, self.awaits(action)) {
            _ if self.contract.flushing == Flushing::AtSubmit => None,
            (Action::Poll(_), _) => None,
            (Action::Drop(Target::Queue(queue)), _) if self.contract.release_flushes() => {
                Some(queue)
            }
            (Action::Flush(queue), _) | (_, Some(Target::Queue(queue))) => Some(queue),
            (_, Some(Target::Event(id))) => self.joins(id),
            (_, None) => None,
        }
    }

    /// The queue whose submissions so far decide what the action does.
    pub fn queue_of(&self, action: Action) -> Option<QueueId> {
        match (action, self.awaits(action).or(self.probes(action))) {
            (Action::Submit(id), _) => self.joins(id),
            (_, Some(Target::Queue(queue))) => Some(queue),
            _ => self.flushes(action),
        }
    }

    /// The queue of a command, unless it is a blank event, which is ordered with nothing.
    fn joins(&self, id: CommandId) -> Option<QueueId> {
        let command = self.scenario.command(id);
        (command.op.kind() != Kind::Blank).then_some(command.queue)
    }
}
