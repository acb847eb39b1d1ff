//! What follows from the driver's word that a command has ended.
//!
//! So have the commands before it in its lane, and those in other lanes that any of them waited
//! for. All of these finish with it, dependencies first.

use super::{
    clock::{Clock, Window},
    graph::{Action, Graph},
    lanes::{LaneKey, Position},
    node::{Node, Nodes},
    timing::Undated,
};
use inflight_model::Backend;
use smallvec::SmallVec;
use std::collections::BTreeMap;

impl<B: Backend> Graph<B> {
    /// The unfinished commands that ended before `node`.
    pub fn ended_before(&self, node: &Node<B>) -> Nodes<B> {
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
    pub fn retire(&mut self, node: &Node<B>, clock: &Clock) {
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
