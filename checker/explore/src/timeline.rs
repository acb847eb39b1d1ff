//! The log of a run as a timeline, with a lane for each queue and thread.

use super::{
    explain::{noun, verb},
    log::{Act, Row},
    panics::Panic,
    run::Run,
    threads::MAIN,
};
use inflight_model::{CommandId, machine::GateState};
use inflight_report::Timeline;
use std::collections::BTreeSet;

/// A timeline keeps this many rows on each side of a marked one.
const CONTEXT: u32 = 500;

impl Run {
    pub fn timeline(&self, marks: &[(Row, String)], panic: Option<&Panic>) -> Timeline {
        let end = panic
            .and_then(|panic| panic.before)
            .unwrap_or(self.log.next_row());
        let centres = marks
            .iter()
            .map(|(row, _)| *row)
            .chain(marks.is_empty().then_some(end));
        let around = |Row(centre)| centre.saturating_sub(CONTEXT)..end.0.min(centre + CONTEXT);
        let kept: BTreeSet<_> = centres.flat_map(around).map(Row).collect();
        let kept: Vec<_> = kept.into_iter().collect();

        let mut timeline = Timeline::default();
        timeline.lane("host");
        for (at, &row) in kept.iter().enumerate() {
            if at > 0 && kept[at - 1].0 + 1 < row.0 {
                let left_out = row.0 - kept[at - 1].0 - 1;
                timeline.rows[at - 1].text += &format!(" (then {left_out} steps left out)");
            }
            let mark = marks.iter().find(|mark| mark.0 == row);
            let after = self
                .causes(row)
                .iter()
                .map(|id| self.commands[id.index()].row);
            let lane = timeline.lane(&self.lane(row));
            timeline.rows.push(inflight_report::Row {
                lane,
                text: self.text(row) + mark.map_or("", |mark| &mark.1),
                site: self.site(row),
                after: after
                    .filter_map(|row| kept.binary_search(&row).ok())
                    .collect(),
                marked: mark.is_some(),
            });
        }
        timeline
            .rows
            .extend(panic.map(|panic| inflight_report::Row {
                text: "panic".into(),
                site: panic.site.clone(),
                marked: true,
                ..inflight_report::Row::default()
            }));
        timeline
    }

    fn lane(&self, row: Row) -> String {
        let entry = &self.log[row];
        match (entry.act, self.threads.task_at(entry.thread, row)) {
            (Act::Submit(command), _) | (_, Some(command)) => {
                format!("queue {}", self.commands[command.index()].queue)
            }
            _ if entry.thread == MAIN => "host".into(),
            _ => format!("thread {}", entry.thread),
        }
    }

    fn causes(&self, row: Row) -> &[CommandId] {
        match &self.log[row].act {
            Act::Submit(command) => self.dependencies(*command),
            Act::Wait(command) => std::slice::from_ref(command),
            Act::Status(command, status) if status.is_finished() => std::slice::from_ref(command),
            _ => &[],
        }
    }

    fn text(&self, row: Row) -> String {
        match self.log[row].act {
            Act::Submit(id) => {
                let command = &self.commands[id.index()];
                let mut text = format!("{} {id}", noun(command.kind));
                let is_foreign = |id: &&CommandId| self.commands[id.index()].queue != command.queue;
                for dependency in self.dependencies(id).iter().filter(is_foreign).take(3) {
                    text += &format!(" after {dependency}");
                }
                if let Some(gate) = command.gate {
                    text += &format!(" held by {gate}");
                }
                if self.failures.is_injected(id) {
                    text += " (injected fault)";
                }
                text
            }
            Act::Touch(buffer, access) => format!("{} {buffer}", verb(access)),
            Act::Wait(command) => format!("waits for {command}"),
            Act::Await(command) => format!("awaits {command}"),
            Act::Finish(queue) => format!("waits for {queue}"),
            Act::Status(command, status) => format!("sees {command} {status}"),
            Act::IsEmpty(queue, true) => format!("sees {queue} empty"),
            Act::IsEmpty(queue, false) => format!("sees {queue} not empty"),
            Act::NoErrors(queue) => format!("sees no errors of {queue}"),
            Act::Settle(gate, GateState::Failed) => format!("fails {gate}"),
            Act::Settle(gate, _) if self.log[row].site.is_none() => format!("drops {gate}"),
            Act::Settle(gate, _) => format!("opens {gate}"),
            Act::Free(buffer) => format!("frees part of {buffer}"),
            Act::RefusedSubmission => "submission refused (injected fault)".into(),
            Act::RefusedAllocation => "allocation refused (injected fault)".into(),
            Act::Loss => "the device is lost (injected fault)".into(),
            Act::RefusedAsLost => "call refused".into(),
        }
    }
}
