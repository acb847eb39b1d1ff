//! Reproducers in C against CUDA's driver API.

use super::dialect::{Dialect, Submission, Types, address, event, extent, gate, graph, queue};
use inflight_model::{GraphId, Hold, QueueId, QueueKind, Target};
use inflight_scenario::{Form, Op, QueueDecl, Scenario};

pub(super) struct Cuda;

fn in_second_context(calls: &str) -> String {
    format!("CALL(cuCtxSetCurrent(second_context));\n{calls}\nCALL(cuCtxSetCurrent(context));")
}

impl Dialect for Cuda {
    fn build(&self) -> &'static str {
        "cc FILE -I/usr/local/cuda/include -lcuda -pthread"
    }

    fn prelude(&self) -> &'static str {
        include_str!("cuda.h")
    }

    fn types(&self) -> Types {
        Types {
            queue: "CUstream",
            event: "struct event",
            buffer: "CUdeviceptr",
            graph: "CUgraphExec",
        }
    }

    fn enter_thread(&self) -> &'static str {
        "CALL(cuCtxSetCurrent(context));"
    }

    fn create_queue(&self, id: QueueId, declared: &QueueDecl) -> String {
        let create = |flags| format!("CALL(cuStreamCreate(&{}, {flags}));", queue(id));
        match declared.kind {
            QueueKind::Plain => create("CU_STREAM_NON_BLOCKING"),
            QueueKind::Blocking => create("CU_STREAM_DEFAULT"),
            QueueKind::Legacy => format!("{} = CU_STREAM_LEGACY;", queue(id)),
            QueueKind::PerThread => format!("{} = CU_STREAM_PER_THREAD;", queue(id)),
            QueueKind::SecondContext => in_second_context(&create("CU_STREAM_NON_BLOCKING")),
        }
    }

    fn record(&self, id: GraphId, recorded: &[Submission]) -> String {
        let q = queue(recorded[0].command.queue);
        let calls = String::from_iter(recorded.iter().map(|it| self.submit(it) + "\n"));
        format!(
            "CALL(cuStreamBeginCapture({q}, CU_STREAM_CAPTURE_MODE_RELAXED));\n{calls}{} = end_capture({q});",
            graph(id)
        )
    }

    fn release_graph(&self, id: GraphId) -> String {
        format!("CALL(cuGraphExecDestroy({}));", graph(id))
    }

    fn submit(&self, submission: &Submission) -> String {
        let &Submission {
            scenario,
            id,
            command,
            ..
        } = submission;
        let (q, e) = (queue(command.queue), event(id));
        let has_event = command.event.is_some();
        let timed = has_event && scenario.queues[command.queue.index()].options.profiling;
        let creation = match command.reuses {
            Some(old) => Some(format!("{e} = {};", event(old))),
            None if timed => Some(format!(
                "{e} = (struct event){{create_event(1), create_event(1)}};"
            )),
            None => has_event.then(|| format!("{e} = (struct event){{NULL, create_event(0)}};")),
        };
        if command.op == Op::Blank {
            return creation.unwrap_or_default();
        }

        let wait = |&id| format!("cuStreamWaitEvent({q}, {}.end, 0)", event(id));
        let mut calls: Vec<String> = command.after.iter().map(wait).collect();
        let inside = submission.spins_on().unwrap_or("NULL".into());
        if let Some(Hold::Before(holder)) = command.hold {
            let word = format!("address_of({})", gate(holder));
            calls.push(format!(
                "cuStreamWaitValue32({q}, {word}, 1, CU_STREAM_WAIT_VALUE_GEQ)"
            ));
        }
        calls.extend(timed.then(|| format!("cuEventRecord({e}.start, {q})")));
        calls.extend(match command.op {
            Op::Kernel { .. } if submission.is_in_second_context() => Some(format!(
                "cuLaunchKernel(second_kernel, 1, 1, 1, 1, 1, 1, 0, {q}, NULL, NULL)"
            )),
            Op::Kernel { .. } if submission.is_empty_kernel() => Some(format!(
                "cuLaunchKernel(empty_kernel, 1, 1, 1, 1, 1, 1, 0, {q}, NULL, NULL)"
            )),
            Op::Kernel {
                input,
                output,
                faults,
            } => {
                let (output, input, salt) = (extent(output), extent(input), Scenario::salt(id));
                Some(format!(
                    "launch_mix({q}, {output}, {input}, {salt}, {inside}, {})",
                    u8::from(faults)
                ))
            }
            Op::HostTask { .. } => Some(format!(
                "cuLaunchHostFunc({q}, {}, NULL)",
                submission.task()
            )),
            Op::Copy { from, to } if command.form == Form::Blocking => Some(format!(
                "cuMemcpyDtoH({}, {}, {})",
                address(to),
                address(from),
                to.len()
            )),
            Op::Prefetch => Some(format!("prefetch({q})")),
            Op::Replay(id) => Some(format!("cuGraphLaunch({}, {q})", graph(id))),
            Op::Copy { from, to } => {
                let side = |span| {
                    if submission.is_on_host(span) {
                        'H'
                    } else {
                        'D'
                    }
                };
                let function = format!("cuMemcpy{}to{}Async", side(from), side(to));
                Some(format!(
                    "{function}({}, {}, {}, {q})",
                    address(to),
                    address(from),
                    to.len()
                ))
            }
            Op::Fill { to, value } => Some(format!(
                "cuMemsetD8Async({}, {value}, {}, {q})",
                address(to),
                to.len()
            )),
            // CUDA's contract has no mappings.
            Op::Marker | Op::Barrier | Op::Blank | Op::Map(_) | Op::Unmap(_) => None,
        });
        calls.extend(has_event.then(|| format!("cuEventRecord({e}.end, {q})")));
        let calls = calls.iter().map(|call| format!("CALL({call});"));
        let text = Vec::from_iter(creation.into_iter().chain(calls)).join("\n");
        if submission.is_in_second_context() {
            in_second_context(&text)
        } else {
            text
        }
    }

    fn flush(&self, _queue: QueueId) -> String {
        String::new()
    }

    fn wait(&self, target: Target) -> String {
        match target {
            Target::Event(id) => format!("CALL(cuEventSynchronize({}.end))", event(id)),
            Target::Queue(id) => format!("CALL(cuStreamSynchronize({}))", queue(id)),
        }
    }

    fn release(&self, scenario: &Scenario, target: Target) -> String {
        match target {
            Target::Event(id) => format!("destroy_event({});", event(id)),
            Target::Queue(id) => match scenario.queues[id.index()].kind {
                QueueKind::Legacy | QueueKind::PerThread => String::new(),
                _ => format!("CALL(cuStreamDestroy({}));", queue(id)),
            },
        }
    }
}
