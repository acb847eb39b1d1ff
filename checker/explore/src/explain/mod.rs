//! Turns a finding into words: both parties, where each came from, and what to do.

mod memory;
mod words;

pub(crate) use words::name;

use crate::{
    errors::LOST,
    findings::Finding,
    log::{Row, Wait},
    run::Run,
};
use inflight_model::{CommandId, Rule, Verdict, machine::GateState};
use inflight_report::Report;
use memory::Words;
use words::{row_of, site, timeline};

const END_THE_LOOP: &str =
    "end the loop on this result, or raise `endless_after` if it does give up";

pub(crate) fn report(run: &Run, finding: &Finding) -> Report {
    let (mut marks, mut verdict, mut panic) = (Vec::new(), Verdict::Violation, None);
    let patience = run.settings.endless_after;
    let (rule, summary, fix) = match finding {
        Finding::Race(race) => return Words(run).race(race),
        &Finding::UseInPool {
            used,
            access,
            freed,
            bytes,
        } => return Words(run).use_in_pool(used, access, freed, bytes),
        Finding::Deadlock { waits, others } => {
            let fix = if waits.iter().any(|wait| wait.is_stalled) {
                verdict = Verdict::NonPortable;
                "open the gate before waiting, or search with `assume_independent_progress()`"
            } else {
                "open the gate, or release what the blocked thread or task needs, before blocking"
            };
            (
                Rule::Deadlock,
                deadlock(run, waits, *others, &mut marks),
                Some(fix),
            )
        }
        Finding::EndlessPoll(row, target) => {
            marks.push(*row);
            let why = match *target {
                Some(held) if !run.device.is_free(held) => {
                    format!("it needs {}", obstacle(run, held, &mut marks))
                }
                Some(failed) if run.device.command(failed).cause.is_some() => {
                    marks.push(row_of(run, failed));
                    format!("{} has failed, which is final", name(run, failed))
                }
                _ => "no work is left that could change it".into(),
            };
            let site = site(run, *row);
            let summary = format!(
                "the poll at {site} goes on after {patience} results that cannot change: {why}"
            );
            (Rule::EndlessPoll, summary, Some(END_THE_LOOP))
        }
        Finding::EndlessRetry(row) => {
            marks.push(*row);
            let site = site(run, *row);
            let summary = format!(
                "the call at {site} goes on after {patience} refusals that cannot change: {LOST}"
            );
            (Rule::EndlessPoll, summary, Some(END_THE_LOOP))
        }
        Finding::Panic(it) => {
            panic = Some(it);
            let at = if it.site.is_empty() { "" } else { " at " };
            let summary = format!("the program panicked{at}{}: {}", it.site, it.message);
            (Rule::Expectation, summary, None)
        }
        Finding::Faulted(kernel, error) => (
            Rule::Expectation,
            format!("{} failed: {error}", name(run, *kernel)),
            None,
        ),
        Finding::Unchecked(task, error) => {
            marks.push(row_of(run, *task));
            let task = name(run, *task);
            let summary =
                format!("{task} returned an error that the program never heard of: {error}");
            let fix = "wait on the task's queue or call its `take_errors`, or handle the error in the task";
            (Rule::Expectation, summary, Some(fix))
        }
        Finding::Returned(error) => (
            Rule::Expectation,
            format!("the program returned an error: {error}"),
            None,
        ),
    };
    let marks: Vec<_> = marks.into_iter().map(|row| (row, String::new())).collect();
    Report {
        rule,
        verdict,
        summary,
        timeline: timeline(run, &marks, panic),
        next: Vec::from_iter(fix.map(|fix| format!("fix: {fix}"))),
    }
}

/// Marks the command at the root of what holds `command`, and says why that one cannot finish.
fn obstacle(run: &Run, mut command: CommandId, marks: &mut Vec<Row>) -> String {
    let why = loop {
        let node = run.device.node(command);
        let gate = node.hold.map(|hold| run.device.gate(hold.gate()));
        if let Some(gate) = gate.filter(|gate| gate.state == GateState::Shut) {
            break format!("is behind the shut gate from {}", gate.site);
        }
        match node
            .dependencies
            .iter()
            .find(|id| !run.device.is_free(**id))
        {
            Some(dependency) => command = *dependency,
            None => break "cannot return".into(),
        }
    };
    marks.push(row_of(run, command));
    format!("{}, which {why}", name(run, command))
}

fn deadlock(run: &Run, waits: &[Wait], others: usize, marks: &mut Vec<Row>) -> String {
    let mut clauses = Vec::new();
    for wait in waits {
        let staller = run.device.staller(wait.command).filter(|_| wait.is_stalled);
        let obstacle = obstacle(run, staller.unwrap_or(wait.command), marks);
        let link = staller.map_or(
            "needs",
            |_| "does not depend on, but a device may stall it on,",
        );
        clauses.push(format!(
            "the wait at {} {link} {obstacle}",
            site(run, wait.row)
        ));
        marks.push(wait.row);
    }
    if others > 0 {
        let threads = if others == 1 {
            "thread is"
        } else {
            "threads are"
        };
        clauses.push(format!(
            "{others} {threads} stuck on a lock, a channel, a join or a poll"
        ));
    }
    clauses.join("; ")
}
