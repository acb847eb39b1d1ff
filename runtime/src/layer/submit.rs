//! The one path by which every kind of command enters the runtime.

use super::{
    Runtime, burst,
    core::Submitter,
    graph::Action,
    handles::{NativeGate, Queue},
    node::{Node, Nodes, Shared, Slot},
};
use inflight_model::{
    Backend, Hold, Kind, Place,
    backend::{Result, Submission, Work},
};

impl<B: Backend> Runtime<B> {
    #[inline]
    pub(super) fn enqueue(
        &self,
        queue: &Queue<B>,
        command: Submission<'_, Self>,
    ) -> Result<Shared<B>> {
        self.accept(&queue.core)?;
        let (kind, has_wait_list) = (command.work.kind(), !command.after.is_empty());
        let mut after = Nodes::new();
        for event in command.after {
            after.push(self.node(event)?.clone());
        }
        let is_instant = self.check(&command)?;
        let stamp = || queue.profiling.then(|| self.core.clock.now());
        if kind == Kind::Blank {
            let node = Shared::new(Node::new(Slot(0), stamp()));
            node.take_no_time();
            node.set_finished();
            return Ok(node);
        }
        let inside = self.hold(&command, &mut after)?;

        let mut graph = self.core.graph.lock();
        // Read under the lock, so that it also tells when a command is handed over at once.
        let submit = stamp();
        let action = match (command.work, command.hold) {
            (Work::HostTask(body), Some(Hold::During(gate))) => {
                Action::Host(body, Some(gate.node.clone()))
            }
            (Work::HostTask(body), _) => Action::Host(body, None),
            (work, _) => {
                let mut owned = graph.spare.work();
                (owned.inside, owned.route) = (inside, command.route);
                owned.reads_early = !self.core.contract.uploads_in_order
                    && matches!(&work, Work::Copy { from, .. } if from.buffer.place == Place::Host);
                owned.handed.0 = submit.unwrap_or_default();
                if !is_instant {
                    owned.own(work);
                }
                Action::Device(owned)
            }
        };
        let node = graph.enqueue(queue.key, (kind, has_wait_list), submit, action, after);
        if is_instant {
            node.take_no_time();
        }
        if graph.is_clear(node.slot) {
            let state = &graph.queues[queue.key.0];
            let is_first = state.unfinished == 1;
            if state.backlog.is_empty()
                && graph.entries[node.slot.0].is_for_driver()
                && !graph.queues[queue.key.0]
                    .burst
                    .grows(is_first, || self.core.clock.now())
                && let Some(ticket) = graph.claim(node.slot, queue.key)
            {
                self.core.unlock(graph);
                return self.core.hand_over(ticket, Submitter::User).map(|()| node);
            }
            graph.advance(node.slot);
        }
        let is_ahead = graph.outruns_feeder(queue.key);
        self.core.unlock(graph);
        if is_ahead {
            std::thread::sleep(burst::PAUSE);
        }
        Ok(node)
    }

    /// Refuses now what the driver would refuse later, and tells whether the work takes no time.
    #[inline]
    fn check(&self, command: &Submission<'_, Self>) -> Result<bool> {
        self.description.contract.check_submission(command)?;
        let work = &command.work;
        work.check_operands(|buffer| Ok((buffer.place, buffer.bytes)))?;
        Ok(match work {
            Work::Copy { to, .. } | Work::Fill { to, .. } => to.is_empty(),
            _ => false,
        })
    }

    /// The driver's gate to put inside a kernel. Any other gate of device work joins `after`.
    #[inline]
    fn hold(
        &self,
        command: &Submission<'_, Self>,
        after: &mut Nodes<B>,
    ) -> Result<Option<NativeGate<B>>> {
        let Some(hold) = command.hold else {
            return Ok(None);
        };
        self.accept(&hold.gate().core)?;
        let inside = match (hold, &command.work) {
            (Hold::Before(_), _) => None,
            (Hold::During(_), Work::HostTask(_)) => return Ok(None),
            (Hold::During(gate), _) => gate.for_kernel()?,
        };
        if inside.is_none() {
            after.push(hold.gate().node.clone());
        }
        Ok(inside)
    }
}
