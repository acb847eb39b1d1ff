//! What a scenario asks of a device.

use super::{Action, Op, Scenario};
use inflight_model::{Feature, Features, Hold, Order, Target};

impl Scenario {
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
        }
        for command in &self.commands {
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
}
