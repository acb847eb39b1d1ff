//! Gives each command its moment, once the gates before it have opened.

use super::{Node, Ordering};
use crate::Unfit;
use inflight_model::{CommandId, GateId, Hold};
use inflight_races::VectorClock;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// A node whose moment cannot be known until its gates have opened.
pub(super) struct Waiting {
    node: Node,
    step: usize,
    host: VectorClock,
    dependencies: SmallVec<[Node; 4]>,
    /// How many of the first dependencies are known to have their moments.
    known: usize,
    /// Whether the first dependency is the previous command of an in-order queue.
    chained: bool,
}

/// The one thing that a waiting node is filed under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Blocker {
    Gate(GateId),
    Node(Node),
}

impl Waiting {
    pub fn new(
        node: Node,
        step: usize,
        host: &VectorClock,
        dependencies: SmallVec<[Node; 4]>,
        chained: bool,
    ) -> Self {
        Self {
            node,
            step,
            host: host.clone(),
            dependencies,
            known: 0,
            chained,
        }
    }
}

impl Ordering<'_> {
    /// Releases what waited for `blocker`, and what waited for that, in the order of the steps.
    pub(super) fn release_behind(&mut self, mut blocker: Blocker) -> Result<(), Unfit> {
        let mut freed = BTreeMap::new();
        loop {
            let behind = self.waiting.remove(&blocker).into_iter().flatten();
            freed.extend(behind.map(|waiting| ((waiting.step, waiting.node), waiting)));
            blocker = loop {
                let Some(((_, node), waiting)) = freed.pop_first() else {
                    return Ok(());
                };
                self.release(waiting)?;
                if self.moments[node].is_some() {
                    break Blocker::Node(node);
                }
            };
        }
    }

    fn blocker(&self, waiting: &mut Waiting, hold: Option<Hold>) -> Option<Blocker> {
        while let Some(&node) = waiting.dependencies.get(waiting.known) {
            if self.moments[node].is_none() {
                return Some(Blocker::Node(node));
            }
            waiting.known += 1;
        }
        let gate = hold?.gate();
        self.gates[gate.index()]
            .is_none()
            .then_some(Blocker::Gate(gate))
    }

    /// Gives a node its moment and performs its accesses, or leaves it waiting for a gate.
    pub(super) fn release(&mut self, mut waiting: Waiting) -> Result<(), Unfit> {
        let command = self.scenario.commands.get(waiting.node);
        let hold = command.and_then(|command| command.hold);
        if let Some(blocker) = self.blocker(&mut waiting, hold) {
            let behind = self.waiting.entry(blocker);
            behind
                .or_insert_with(|| Vec::with_capacity(1))
                .push(waiting);
            return Ok(());
        }
        let opening = |hold: Hold| self.gates[hold.gate().index()].clone();
        let (before, during) = match hold {
            Some(hold @ Hold::During(_)) => (None, opening(hold)),
            _ => (hold.and_then(opening), None),
        };
        let moment_of = |&node: &Node| self.moments[node].as_ref();
        let follows = waiting
            .dependencies
            .first()
            .and_then(moment_of)
            .filter(|_| waiting.chained);
        // Later nodes go first: they often know the earlier ones, whose clocks then need no join.
        waiting.dependencies.sort_unstable();
        let dependencies = waiting.dependencies.iter().rev().filter_map(moment_of);
        let mut moment = self
            .allocator
            .next(follows, dependencies.chain([&waiting.host]).chain(&before));
        if let Some(command) = command {
            if let (_, Some(output)) = command.op.operands() {
                self.held_writers[output.buffer.index()] -= 1;
            }
            command
                .op
                .accesses()
                .try_for_each(|(span, access)| self.access(span, access, &moment, waiting.step))?;
            self.contents
                .iter_mut()
                .for_each(|contents| contents.apply(CommandId::at(waiting.node), &command.op));
        }
        if during.is_some() {
            moment = self.allocator.next(Some(&moment), &during);
        }
        self.moments[waiting.node] = Some(moment);
        Ok(())
    }
}
