//! From a fault to the report that people read.

use super::{
    demand::{Demand, Obstacle},
    fault::{Answer, Fault, Witness},
    host::Cursor,
    program::Program,
    races::accesses,
    replay::Replay,
    timeline::timeline,
};
use inflight_model::{Span, Target};
use inflight_report::Report;
use inflight_scenario::Action;

/// What happened, the steps to mark, and what to do about it.
struct Story {
    summary: String,
    parties: Vec<usize>,
    advice: Option<String>,
}

pub(super) fn report(program: &Program, fault: Fault, witness: &Witness) -> Report {
    let replay = Replay::new(program, witness);
    let teller = Teller { program, replay };
    let story = match fault {
        Fault::Race { first, second } => teller.race(first, second),
        Fault::UseAfterFree { step, free } => teller.use_after_free(step, free),
        Fault::Deadlock { step } | Fault::EndlessPoll { step } => teller.hang(step),
        Fault::Stall { step } => teller.stall(step),
        Fault::Expectation { step, answer } => teller.expectation(step, answer),
        Fault::EarlyDrop { step } => teller.early_drop(step),
    };
    Report {
        rule: fault.rule(),
        verdict: fault.verdict(),
        timeline: timeline(program, &teller.replay, &story.parties),
        summary: story.summary,
        next: story.advice.into_iter().collect(),
    }
}

struct Teller<'a> {
    program: &'a Program,
    replay: Replay<'a>,
}

impl Teller<'_> {
    fn line(&self, step: usize) -> u32 {
        self.program.scenario.steps[step].at.line
    }

    fn quote(&self, step: usize) -> String {
        let text = self.program.scenario.action_text(self.program.action(step));
        format!("`{text}` on line {}", self.line(step))
    }

    fn wait_before(&self, target: Target, step: usize) -> String {
        let scenario = &self.program.scenario;
        let target = match target {
            Target::Event(id) if scenario.command(id).event.is_none() => {
                Target::Queue(scenario.command(id).queue)
            }
            target => target,
        };
        let (name, line) = (scenario.name(target), self.line(step));
        format!("fix: put `wait {name}` before line {line}")
    }

    /// The edit that orders two steps as the file has them.
    fn missing_order(&self, first: usize, second: usize) -> String {
        let (program, line) = (self.program, self.line(second));
        let strands = (program.places[first].strand).zip(program.places[second].strand);
        let are_rivals = strands.is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1);
        match (program.action(first), program.action(second)) {
            (Action::Submit(id), Action::Submit(_)) if !are_rivals => {
                match &program.scenario.command(id).event {
                    Some(name) => format!("fix: add `after {name}` to line {line}"),
                    None => self.wait_before(Target::Event(id), second),
                }
            }
            (Action::Submit(id), _) if !are_rivals => self.wait_before(Target::Event(id), second),
            _ => format!("fix: move line {line} to the main thread, after a wait for the other"),
        }
    }

    fn race(&self, first: usize, second: usize) -> Story {
        let common = accesses(self.program, first).find_map(|(ours, access)| {
            let (theirs, _) = accesses(self.program, second)
                .find(|(theirs, other)| ours.overlaps(theirs) && access.conflicts_with(*other))?;
            let bytes = ours.start.max(theirs.start)..ours.end.min(theirs.end);
            let bytes = self
                .program
                .scenario
                .span_text(Span::new(ours.buffer, bytes));
            Some(format!(", and both touch `{bytes}`"))
        });
        let whole =
            ", and under this API no queue may use a buffer while another changes any of it";
        Story {
            summary: format!(
                "{} is not ordered with {}{}",
                self.quote(second),
                self.quote(first),
                common.as_deref().unwrap_or(whole)
            ),
            parties: vec![first, second],
            advice: Some(self.missing_order(first, second)),
        }
    }

    fn use_after_free(&self, step: usize, free: Option<usize>) -> Story {
        let user = self.quote(step);
        let (summary, advice) = match free {
            Some(free) if free < step => (
                format!("{user} comes after {}", self.quote(free)),
                format!("fix: move line {} after the last use", self.line(free)),
            ),
            Some(free) => (
                format!("{user} need not have finished by {}", self.quote(free)),
                self.missing_order(step, free),
            ),
            None => (
                format!("{user} may outlive its buffer, since nothing waits for its dropped queue"),
                "fix: wait for the queue before it is dropped, or keep the event".to_owned(),
            ),
        };
        Story {
            summary,
            parties: free.into_iter().chain([step]).collect(),
            advice: Some(advice),
        }
    }

    /// Every thread that has not ended, and `cause`.
    fn stopped(&self, cause: Option<usize>) -> Vec<usize> {
        let threads = self.program.active(&self.replay.point.host);
        threads.map(Cursor::step).chain(cause).collect()
    }

    fn hang(&self, step: usize) -> Story {
        let (program, scenario) = (self.program, &self.program.scenario);
        let mut demand = Demand::default();
        // A gate is the deeper cause, since no flush gets past it.
        let gate = demand.unblock(program, &mut self.replay.point.clone(), step, |_, _| true);
        let obstacle = gate
            .and_then(|()| demand.unblock_surely(program, &mut self.replay.point.clone(), step));
        let (waiter, line) = (self.quote(step), self.line(step));
        let (cause, why, advice) = match obstacle.err() {
            Some(Obstacle::Gate(gate, held)) => {
                let gate = &scenario.gates[gate.index()];
                let why = format!("gate `{gate}` holds, and no thread gets to open it");
                (held, why, format!("open {gate}"))
            }
            Some(Obstacle::Refused(unowed)) => {
                let queue = Target::Queue(scenario.command(unowed.command()).queue);
                let advice = format!("flush {}", scenario.name(queue));
                (unowed.command(), "nothing has flushed".to_owned(), advice)
            }
            None => {
                return Story {
                    summary: format!("{waiter} need never end"),
                    parties: self.stopped(None),
                    advice: None,
                };
            }
        };
        let cause = program.submissions[cause.index()];
        Story {
            summary: format!("{waiter} needs {}, which {why}", self.quote(cause)),
            parties: self.stopped(Some(cause)),
            advice: Some(format!("fix: put `{advice}` before line {line}")),
        }
    }

    fn stall(&self, step: usize) -> Story {
        let held = self.program.held(&self.replay.point.host);
        Story {
            summary: format!(
                "{} may block while a gate holds {}, and a device may stall all work behind that",
                self.quote(step),
                held.map(|held| self.quote(held)).unwrap_or_default()
            ),
            parties: self.stopped(held),
            advice: Some(format!(
                "fix: open the gate, or set its timer, before line {}",
                self.line(step)
            )),
        }
    }

    /// A probe's target, and the probe with the submission that it asks about.
    fn probed(&self, step: usize) -> (Option<Target>, Vec<usize>) {
        let order = self.program.order(&self.replay.point.order);
        let target = self.program.probes(self.program.action(step));
        let command = target.and_then(|target| order.work(step, target).next());
        let submission = command.map(|id| self.program.submissions[id.index()]);
        (target, submission.into_iter().chain([step]).collect())
    }

    fn expectation(&self, step: usize, answer: Answer) -> Story {
        let (target, parties) = self.probed(step);
        let shown = match answer {
            Answer::Status(status) => format!("the status may be {status}"),
            Answer::Empty(true) => "the queue may be empty".to_owned(),
            Answer::Empty(false) => "the queue may not be empty".to_owned(),
        };
        let finished = match answer {
            Answer::Status(_) => Answer::Status(inflight_model::Status::Complete),
            Answer::Empty(_) => Answer::Empty(true),
        };
        let waiting_helps = !answer.is_finished() && self.program.judge(step, finished).is_none();
        Story {
            summary: format!("{} can fail: {shown}", self.quote(step)),
            parties,
            advice: (target.filter(|_| waiting_helps)).map(|target| self.wait_before(target, step)),
        }
    }

    fn early_drop(&self, step: usize) -> Story {
        let (target, parties) = self.probed(step);
        Story {
            summary: format!(
                "{} may release unfinished work, and the {} contract does not promise that it goes on",
                self.quote(step),
                self.program.contract.api
            ),
            parties,
            advice: target.map(|target| self.wait_before(target, step)),
        }
    }
}
