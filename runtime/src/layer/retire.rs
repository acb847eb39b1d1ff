//! Learning that commands have ended.
//!
//! When one has, so have those before it in its lane, and those in other lanes that any of them
//! waited for. All of these finish with it, dependencies first.

use super::{
    clock::{Clock, Window},
    core::Core,
    graph::{Action, Graph},
    lanes::{LaneKey, Position},
    node::{Node, Nodes, Outcome, Phase, Shared, reason},
    timing::Undated,
};
use inflight_model::{Backend, Rule, Status};
use smallvec::SmallVec;
use std::{collections::BTreeMap, sync::Arc};

impl<B: Backend> Core<B> {
    /// Brings a command's status up to date, without blocking.
    pub fn poll(self: &Arc<Self>, node: &Node<B>) {
        if let Some(outcome) = self.ask(node) {
            self.conclude(node, outcome);
        }
    }

    /// How a command that the driver has ended, if it has.
    #[inline]
    fn ask(&self, node: &Node<B>) -> Option<Outcome> {
        let event = (node.phase() == Phase::Handed).then(|| node.native())??;
        match self.driver.status(event) {
            Ok(Status::Submitted) => None,
            Ok(Status::Running) => {
                if self.contract.shows_running {
                    node.set_started();
                }
                None
            }
            Ok(Status::Complete) if self.contract.status_publishes => Some(Ok(())),
            // This wait returns at once. It makes the writes visible, or tells what went wrong.
            Ok(Status::Complete) => Some(self.driver.wait(event).map_err(reason)),
            Ok(Status::Failed) => {
                let why = self.driver.wait(event).err();
                Some(Err(why.map_or("the driver gave no reason".into(), reason)))
            }
            Err(error) => Some(Err(reason(error))),
        }
    }

    /// Blocks until a command has finished.
    #[inline]
    pub fn wait(self: &Arc<Self>, node: &Node<B>) {
        if node.phase() == Phase::Kept {
            let mut graph = self.graph.lock();
            while node.phase() == Phase::Kept {
                graph.waiters(node.slot).has_sleeper = true;
                graph = self.moved.wait(graph);
            }
        }
        if node.phase() == Phase::Handed
            && let Some(event) = node.native()
        {
            self.conclude(node, self.driver.wait(event).map_err(reason));
        }
    }

    /// Waits for the latest first, since each answer settles all that is before it in its lane.
    pub fn wait_all(self: &Arc<Self>, nodes: &[Shared<B>]) {
        nodes.iter().rev().for_each(|node| self.wait(node));
    }

    /// Records the driver's answer about a command, and so about all that ended before it.
    #[inline(never)]
    fn conclude(self: &Arc<Self>, node: &Node<B>, outcome: Outcome) {
        // Only where a fault loses the whole device does success vouch for the earlier commands.
        if outcome.is_err() || !self.contract.promises(Rule::StickyFault) {
            let earlier = self.graph.lock().ended_before(node);
            for earlier in earlier {
                if let Some(event) = earlier.native()
                    && self.driver.status(event) != Ok(Status::Complete)
                    && let Err(failure) = self.driver.wait(event)
                {
                    earlier.blame(reason(failure));
                }
            }
        }
        if let Err(why) = outcome {
            node.blame(why);
        }
        self.update(|graph| graph.retire(node, &self.clock));
    }

    /// Brings every command that the driver has up to date.
    pub fn poll_all(self: &Arc<Self>) {
        let busy = self.graph.lock().busy_lanes();
        for (lane, mut unknown) in busy {
            // The finished commands are a prefix of the lane, so bisection finds them.
            while !unknown.is_empty() {
                let number = unknown.start.midpoint(unknown.end);
                let node = self.graph.lock().node_at(Position { lane, number });
                node.iter().for_each(|node| self.poll(node));
                match node.is_none_or(|node| node.is_finished()) {
                    true => unknown.start = number + 1,
                    false => unknown.end = number,
                }
            }
        }
    }
}

impl<B: Backend> Graph<B> {
    /// The unfinished commands that ended before `node`.
    fn ended_before(&self, node: &Node<B>) -> Nodes<B> {
        let (mut found, mut ends) = (Nodes::new(), Vec::new());
        // The number at which each lane goes on. It stays empty while there is only one.
        let mut visited = BTreeMap::<LaneKey, u64>::new();
        let mut next = self.position(node);
        while let Some(end) = next {
            let lane = &self.lanes[end.lane.0];
            let first = visited.get(&end.lane).map_or(lane.retired, |&first| first);
            for number in first..=end.number {
                let entry = &self.entries[lane.commands[(number - lane.retired) as usize].0];
                if entry.node.slot != node.slot {
                    found.push(entry.node.clone());
                }
                if let Action::Device(work) = &entry.action {
                    ends.extend(work.after.iter().filter_map(|node| self.position(node)));
                }
            }
            next = ends.pop();
            if next.is_some() {
                visited.insert(end.lane, first.max(end.number + 1));
            }
        }
        found
    }

    /// Finishes `node` and the commands that ended before it.
    #[inline]
    fn retire(&mut self, node: &Node<B>, clock: &Clock) {
        let (mut next, mut put_off) = (self.position(node), SmallVec::<[Position; 2]>::new());
        // Read under the lock, so that no command is seen to end before one that it waited for.
        let mut now = None;
        while let Some(end) = next {
            let Some(lane) = self.lanes.get_mut(end.lane.0) else {
                next = put_off.pop();
                continue;
            };
            let queue = lane.queue;
            if lane.retired > end.number {
                self.feed(queue);
                next = put_off.pop();
                continue;
            }
            let slot = lane.commands[0];
            let entry = &mut self.entries[slot.0];
            if let Action::Device(work) = &mut entry.action
                && let Some(elsewhere) = work.after.pop()
            {
                put_off.push(end);
                next = self.position(&elsewhere).or_else(|| put_off.pop());
                continue;
            }
            lane.pop(self.window);
            // Some drivers run a command whose dependency failed, and call it complete.
            entry.inherit_failure();
            if let (Some(_), Action::Device(work)) = (&entry.node.timing, &entry.action) {
                self.undated.push_back(Undated {
                    node: entry.node.clone(),
                    after: std::mem::take(&mut entry.after),
                    window: Window {
                        handed: work.handed,
                        finished: *now.get_or_insert_with(|| clock.now()),
                        reading: self.clock.reading,
                    },
                });
            }
            self.finish(slot);
        }
        if now.is_some() {
            self.skip_unwanted();
        }
    }
}
