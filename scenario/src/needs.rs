//! What a scenario's steps use: features of the device, and memory.

use crate::syntax::{Action, Command, Form, Op, Scenario};
use inflight_model::{
    Access, BufferId, CommandId, Contract, Feature, Features, Hold, Order, Place, QueueKind, Span,
    Target,
};
use smallvec::SmallVec;

impl Scenario {
    /// The salt of a kernel or a host task.
    pub fn salt(command: CommandId) -> u8 {
        (command.0 as u8).wrapping_add(1)
    }

    /// The command with this id.
    pub fn command(&self, command: CommandId) -> &Command {
        &self.commands[command.index()]
    }

    /// All the bytes of a buffer.
    pub fn whole(&self, buffer: BufferId) -> Span {
        Span::new(buffer, 0..self.buffers[buffer.index()].bytes)
    }

    /// Each range that a command counts as using. OpenCL leaves it undefined to use any part of a
    /// buffer beside a mapping of it, or beside a command on a sub-buffer.
    pub fn accesses(&self, command: &Command) -> SmallVec<[(Span, Access); 2]> {
        let widen = |(span, access): (Span, Access)| {
            let is_on_device = self.buffers[span.buffer.index()].place == Place::Device;
            (
                if is_on_device {
                    self.whole(span.buffer)
                } else {
                    span
                },
                access,
            )
        };
        match command.op {
            Op::Map(Span { buffer, .. }) | Op::Unmap(buffer) => {
                SmallVec::from_elem((self.whole(buffer), Access::Write), 1)
            }
            Op::Replay(graph) => self.graphs[graph.index()]
                .ops
                .iter()
                .flat_map(Op::accesses)
                .collect(),
            op if command.form == Form::SubBuffers => op.accesses().map(widen).collect(),
            op => op.accesses().collect(),
        }
    }

    /// The features that a device needs to run this.
    pub fn features(&self) -> Features {
        let mut features = Features::new();
        let mut need = |needed: bool, feature: Feature| needed.then(|| features.insert(feature));
        for queue in &self.queues {
            need(
                queue.options.order == Order::OutOfOrder,
                Feature::OutOfOrder,
            );
            need(queue.options.profiling, Feature::Stamps);
            if let Some(feature) = queue.kind.feature() {
                need(true, feature);
            }
        }
        need(!self.graphs.is_empty(), Feature::Graphs);
        for command in &self.commands {
            let is_legacy = self.queues[command.queue.index()].kind == QueueKind::Legacy;
            let downloads = matches!(command.op, Op::Copy { .. }) && !is_legacy;
            need(
                command.form == Form::Blocking && downloads,
                Feature::BlockingDownloads,
            );
            need(command.form == Form::SubBuffers, Feature::SubBuffers);
            need(matches!(command.op, Op::Map(_)), Feature::Mapping);
            need(command.op == Op::Prefetch, Feature::Prefetch);
            need(
                matches!(command.op, Op::HostTask { .. }),
                Feature::HostTasks,
            );
            need(
                matches!(command.op, Op::HostTask { throws: true, .. }),
                Feature::AsyncErrors,
            );
            need(
                matches!(command.op, Op::Kernel { faults: true, .. }),
                Feature::FaultingKernels,
            );
            need(command.op == Op::Blank, Feature::BlankEvents);
            need(command.reuses.is_some(), Feature::EventReuse);
            need(
                matches!(command.hold, Some(Hold::Before(_))),
                Feature::HoldBefore,
            );
            need(
                matches!(
                    (command.op, command.hold),
                    (Op::Kernel { .. }, Some(Hold::During(_)))
                ),
                Feature::HoldInKernel,
            );
        }
        for step in &self.steps {
            match step.action {
                Action::Empty(..) | Action::Poll(Target::Queue(_)) => {
                    need(true, Feature::Emptiness)
                }
                Action::Stamps(_) => need(true, Feature::Stamps),
                Action::Callback(..) | Action::GateCallback(..) => need(true, Feature::Callbacks),
                Action::Errors(_) => need(true, Feature::AsyncErrors),
                Action::Fail(_) => need(true, Feature::FailingGates),
                _ => None,
            };
        }
        features
    }

    /// Whether the scenario makes the device fail, so that its buffers' contents are undetermined
    /// and the device may be of no use afterwards.
    pub fn breaks_device(&self) -> bool {
        self.commands
            .iter()
            .any(|command| matches!(command.op, Op::Kernel { faults: true, .. }))
            || self
                .steps
                .iter()
                .any(|step| matches!(step.action, Action::Fail(_)))
    }

    /// Whether a driver may keep the caller until other work has finished.
    pub fn may_block(&self, contract: &Contract, action: Action) -> bool {
        match action {
            Action::Wait(_)
            | Action::Poll(_)
            | Action::AwaitCallback(_)
            | Action::Free(_)
            | Action::Drop(Target::Queue(_)) => true,
            Action::Read(span) | Action::Write(span, _) => {
                self.buffers[span.buffer.index()].place == Place::Device
            }
            Action::Submit(id) => self.command(id).form == Form::Blocking,
            Action::Stamps(_) => contract.stamps_block,
            _ => false,
        }
    }
}
