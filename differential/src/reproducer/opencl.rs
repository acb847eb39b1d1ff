//! Reproducers in C against OpenCL.

use super::dialect::{Dialect, Submission, Types, address, buffer, event, gate, queue};
use inflight_model::{GateId, Hold, Order, QueueId, QueueOptions, Span, Target};
use inflight_scenario::{Op, Scenario};

pub(super) struct OpenCl;

impl Dialect for OpenCl {
    fn build(&self) -> &'static str {
        "cc FILE -lOpenCL -pthread"
    }

    fn prelude(&self) -> &'static str {
        include_str!("opencl.h")
    }

    fn types(&self) -> Types {
        Types {
            queue: "cl_command_queue",
            event: "cl_event",
            buffer: "cl_mem",
        }
    }

    /// The name begins with that of the platform.
    fn driver<'a>(&self, device: &'a str) -> &'a str {
        device.split(' ').next().unwrap_or(device)
    }

    fn create_queue(&self, id: QueueId, options: QueueOptions) -> String {
        let properties = match (options.order, options.profiling) {
            (Order::InOrder, false) => "0",
            (Order::InOrder, true) => "CL_QUEUE_PROFILING_ENABLE",
            (Order::OutOfOrder, false) => "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE",
            (Order::OutOfOrder, true) => {
                "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE"
            }
        };
        format!(
            "{} = CREATE(clCreateCommandQueue, context, device, {properties});",
            queue(id)
        )
    }

    fn destroy_gate(&self, id: GateId) -> String {
        format!("CALL(clReleaseEvent(user_event({})));", gate(id))
    }

    fn submit(&self, submission: &Submission) -> String {
        let &Submission {
            scenario,
            id,
            command,
            thread,
        } = submission;
        let q = queue(command.queue);
        let mut after: Vec<String> = command.after.iter().map(|&id| event(id)).collect();
        let (mut before, mut behind) = (String::new(), String::new());
        if let Some(Hold::Before(holder)) = command.hold {
            let order = scenario.queues[command.queue.index()].options.order;
            if order == Order::OutOfOrder
                && command.op.kind().covers_earlier(order, !after.is_empty())
            {
                // With the gate in its list a marker would no longer cover its queue.
                let all = format!("before_{}", event(id));
                before = format!(
                    "cl_event {all} = NULL;\nCALL(clEnqueueMarkerWithWaitList({q}, 0, NULL, &{all}));\n"
                );
                behind = format!("\nCALL(clReleaseEvent({all}));");
                after.push(all);
            }
            after.push(format!("user_event({})", gate(holder)));
        }
        let list = match after.len() {
            0 => "0, NULL".into(),
            count => format!("{count}, (cl_event[]){{{}}}", after.join(", ")),
        };
        let object = |span: Option<Span>| {
            span.map_or("NULL, 0, 0".into(), |span| {
                format!("{}, {}, {}", buffer(span.buffer), span.start, span.len())
            })
        };
        let call = match command.op {
            Op::Kernel { .. } if submission.is_empty_kernel() => {
                format!("clEnqueueNDRangeKernel({q}, empty_kernel, 1, NULL, &ONE, &ONE")
            }
            Op::Kernel { input, output, .. } => {
                let holder = submission.spins_on().unwrap_or("NULL".into());
                let (output, input, salt) = (object(output), object(input), Scenario::salt(id));
                let kernel = format!(
                    "mix_kernel({}, {output}, {input}, {salt}, {holder})",
                    thread.0
                );
                format!("clEnqueueNDRangeKernel({q}, {kernel}, 1, NULL, &ONE, &ONE")
            }
            Op::Copy { from, to } => {
                let (source, target, size) = (buffer(from.buffer), buffer(to.buffer), to.len());
                if submission.is_on_host(from) {
                    format!(
                        "clEnqueueWriteBuffer({q}, {target}, CL_FALSE, {}, {size}, {}",
                        to.start,
                        address(from)
                    )
                } else if submission.is_on_host(to) {
                    format!(
                        "clEnqueueReadBuffer({q}, {source}, CL_FALSE, {}, {size}, {}",
                        from.start,
                        address(to)
                    )
                } else {
                    format!(
                        "clEnqueueCopyBuffer({q}, {source}, {target}, {}, {}, {size}",
                        from.start, to.start
                    )
                }
            }
            Op::Fill { to, value } => {
                format!(
                    "clEnqueueFillBuffer({q}, {}, &(cl_uchar){{{value}}}, 1, {}, {}",
                    buffer(to.buffer),
                    to.start,
                    to.len()
                )
            }
            Op::Barrier => format!("clEnqueueBarrierWithWaitList({q}"),
            // OpenCL's contract has no host tasks and no blank events.
            Op::Marker | Op::HostTask { .. } | Op::Blank => {
                format!("clEnqueueMarkerWithWaitList({q}")
            }
            _ => String::new(),
        };
        let place = command
            .event
            .as_ref()
            .map_or("NULL".into(), |_| format!("&{}", event(id)));
        format!("{before}CALL({call}, {list}, {place}));{behind}")
    }

    fn flush(&self, id: QueueId) -> String {
        format!("CALL(clFlush({}));", queue(id))
    }

    fn wait(&self, target: Target) -> String {
        match target {
            Target::Event(id) => format!("CALL(clWaitForEvents(1, &{}))", event(id)),
            Target::Queue(id) => format!("CALL(clFinish({}))", queue(id)),
        }
    }

    fn release(&self, target: Target) -> String {
        match target {
            Target::Event(id) => format!("CALL(clReleaseEvent({}));", event(id)),
            Target::Queue(id) => format!("CALL(clReleaseCommandQueue({}));", queue(id)),
        }
    }
}
