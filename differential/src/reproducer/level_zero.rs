//! Reproducers in C against Level Zero.

use super::dialect::{Dialect, Submission, Types, address, event, extent, gate, queue};
use inflight_model::{Hold, Order, QueueId, Target};
use inflight_scenario::{Op, QueueDecl, Scenario};
use std::sync::LazyLock;

pub(super) struct LevelZero;

/// `level_zero.h`, with the words of the real backend's kernel put in.
static PRELUDE: LazyLock<String> = LazyLock::new(|| {
    let (words, _) = include_bytes!("level_zero.spv").as_chunks();
    let word = |bytes: &[u8; 4]| format!("{:#x},", u32::from_le_bytes(*bytes));
    let line = |words: &[[u8; 4]]| words.iter().map(word).collect::<String>();
    let lines: Vec<String> = words.chunks(16).map(line).collect();
    include_str!("level_zero.h").replace("WORDS_OF_KERNEL", &lines.join("\n    "))
});

impl Dialect for LevelZero {
    fn build(&self) -> &'static str {
        "cc FILE -lze_loader -pthread"
    }

    fn prelude(&self) -> &'static str {
        &PRELUDE
    }

    fn types(&self) -> Types {
        Types {
            queue: "struct queue *",
            event: "struct event",
            buffer: "unsigned char *",
            graph: "",
        }
    }

    fn create_queue(&self, id: QueueId, declared: &QueueDecl) -> String {
        let [out_of_order, profiling] = [
            declared.options.order == Order::OutOfOrder,
            declared.options.profiling,
        ]
        .map(u8::from);
        format!(
            "{} = create_queue(/* out of order */ {out_of_order}, /* profiling */ {profiling});",
            queue(id)
        )
    }

    fn submit(&self, submission: &Submission) -> String {
        let &Submission { id, command, .. } = submission;
        let (q, e) = (queue(command.queue), event(id));
        let mut lines = Vec::new();
        let signal = match command.event {
            Some(_) => {
                lines.push(format!("{e} = create_event({q});"));
                format!("{e}.handle")
            }
            None => "NULL".into(),
        };
        lines.push(format!("begin_command({q});"));

        let handle = |&id| format!("{}.handle", event(id));
        let mut waits: Vec<String> = command.after.iter().map(handle).collect();
        let list = |waits: &[String]| match waits.len() {
            0 => "0, NULL".into(),
            count => format!("{count}, (ze_event_handle_t[]){{{}}}", waits.join(", ")),
        };
        let inside = submission.spins_on().unwrap_or("NULL".into());
        if let Some(Hold::Before(holder)) = command.hold {
            let shut = format!("({})->native", gate(holder));
            if waits.is_empty() && matches!(command.op, Op::Marker | Op::Barrier) {
                // With the gate in its wait list, a barrier would no longer cover its queue.
                let shut = list(&[shut]);
                lines.push(format!(
                    "CALL(zeCommandListAppendWaitOnEvents({q}->list, {shut}));"
                ));
            } else {
                waits.push(shut);
            }
        }

        let call = match command.op {
            Op::Kernel { input, output, .. } => {
                let (output, input, salt) = (extent(output), extent(input), Scenario::salt(id));
                format!("append_mix({q}->list, {output}, {input}, {salt}, {inside}")
            }
            Op::HostTask { .. } => format!("append_host_task({q}->list, {}", submission.task()),
            Op::Copy { from, to } => {
                let (len, to, from) = (to.len(), address(to), address(from));
                format!("zeCommandListAppendMemoryCopy({q}->list, {to}, {from}, {len}")
            }
            Op::Fill { to, value } => {
                let (len, to) = (to.len(), address(to));
                format!(
                    "zeCommandListAppendMemoryFill({q}->list, {to}, &(unsigned char){{{value}}}, 1, {len}"
                )
            }
            // The contract has nothing else but replays, which are refused.
            _ => format!("zeCommandListAppendBarrier({q}->list"),
        };
        lines.push(format!("CALL({call}, {signal}, {}));", list(&waits)));
        lines.push(format!("end_command({q});"));
        lines.join("\n")
    }

    fn flush(&self, id: QueueId) -> String {
        format!("flush({});", queue(id))
    }

    fn wait(&self, target: Target) -> String {
        match target {
            Target::Event(id) => format!("CALL(wait_for({}))", event(id)),
            Target::Queue(id) => format!("CALL(finish({}))", queue(id)),
        }
    }

    /// Nothing may be destroyed while the device refers to it, so that waits until the run is over.
    fn release(&self, _: &Scenario, target: Target) -> String {
        match target {
            Target::Event(_) => String::new(),
            Target::Queue(id) => self.flush(id),
        }
    }
}
