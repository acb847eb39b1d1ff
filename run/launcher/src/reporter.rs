//! What the drivers' records mean for the command's verdict.

use crate::{
    options::Options,
    program::{Ending, Run},
    source::Sites,
};
use inflight_intercept::{
    Schedule,
    channel::{self, Finding, Record, Waiter},
};
use inflight_model::{Api, Rule, Verdict};
use inflight_report::{Found, Layer, Report, Timeline, printable};
use inflight_results::{
    Exit, Results,
    output::{program, quoted},
};
use signal_hook::consts::SIGKILL;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    os::unix::process::ExitStatusExt,
    path::Path,
};

const CAPS: &str = "See `ulimit -v`, `ulimit -u` and vm.max_map_count.";

/// What a run leaves to do.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Nothing that the drivers saw explains how the program ended.
    #[default]
    Clean,
    /// It had a violation that `--known` lists.
    Excused,
    /// Further runs would add nothing.
    Final,
}

/// What the drivers have said in one run.
#[derive(Default)]
pub struct Observed {
    pub outcome: Outcome,
    /// The most queues that a process gave commands to.
    pub queues: u32,
    pub has_shared_a_page: bool,
    /// The size of an allocation that the host refused. No finding is trusted after that.
    denied: Option<usize>,
    went_wrong_when_denied: bool,
}

pub struct Reporter<'a> {
    options: &'a Options<'a>,
    pub results: Results<'a>,
    sites: Sites,
    /// The first schedule under which each finding appeared, by its rule and sites.
    first_seen: BTreeMap<(Rule, Vec<String>), Schedule>,
    refusals: BTreeSet<String>,
    pub apis: Vec<Api>,
    has_faulted: bool,
    is_incomplete: bool,
}

impl<'a> Reporter<'a> {
    pub fn new(options: &'a Options<'a>) -> anyhow::Result<Self> {
        let mut results = Results::new(options.reporting)?;
        results.spare_stdout();
        Ok(Self {
            options,
            results,
            sites: Sites::default(),
            first_seen: BTreeMap::new(),
            refusals: BTreeSet::new(),
            apis: Vec::new(),
            has_faulted: false,
            is_incomplete: false,
        })
    }

    /// Reports one record of a run under `schedule`, and adds it to `observed`.
    pub fn take(&mut self, record: Record, schedule: Schedule, observed: &mut Observed) {
        let mut outcome = Outcome::Final;
        match record {
            Record::Reached(api) if self.apis.contains(&api) => return,
            Record::Reached(api) => return self.apis.push(api),
            Record::Queue(number) => return observed.queues = observed.queues.max(number + 1),
            Record::SharedPage => return observed.has_shared_a_page = true,
            Record::Choice(_)
            | Record::Suspect(_)
            | Record::Settled(_)
            | Record::Unwatched { .. }
            | Record::Progress { .. } => return,
            Record::Lost => return self.has_faulted = true,
            Record::Denied(bytes) => return observed.denied = Some(bytes),
            Record::Finding(_) | Record::Stalled(_) if observed.denied.is_some() => {
                return observed.went_wrong_when_denied = true;
            }
            Record::Finding(finding) => {
                let (api, report) = (finding.api, self.locate(finding));
                outcome = self.add(api, report, schedule);
            }
            Record::Stalled(finding) => {
                let report = self.locate(finding);
                self.inconclusive(format_args!(
                    "{}\n\n{}\n  It was ended, but may not have been stuck. --patience sets the time.\n  {}",
                    printable(&report.summary),
                    report.timeline,
                    self.replay(schedule),
                ));
            }
            Record::Unsupported { what, stack } => {
                if self.refusals.insert(what.clone()) {
                    let site = self.sites.describe(&stack);
                    self.fail(format_args!("not simulated: {what}, needed at {site}"));
                }
            }
            Record::Exhausted => self.fail(format_args!(
                "the simulated driver ran out of host memory or threads, and ended the program. {CAPS}"
            )),
            Record::Broken(place) => self.fail(format_args!(
                "the simulated driver failed in {place}, which is a bug in Inflight"
            )),
        }
        observed.outcome = observed.outcome.max(outcome);
    }

    /// Reports how a run ended, unless that is a failure which only other runs can explain.
    pub fn conclude(&mut self, run: &mut Run, observed: &mut Observed) {
        let has_failed = run.failure().is_some();
        let denied = (observed.denied).filter(|_| has_failed || observed.went_wrong_when_denied);
        if has_failed && (observed.outcome != Outcome::Clean || denied.is_some()) {
            run.show_output();
        }
        match (run.ending, denied) {
            (Ending::Exited(status), None) if status.signal() == Some(SIGKILL) && observed.outcome == Outcome::Clean => self.fail(
                "the program was killed (SIGKILL), as happens when its host or container runs out of memory",
            ),
            (Ending::Exited(_), None) => return,
            (Ending::Exited(_), Some(bytes)) => self.fail(format_args!(
                "the host had no room for an allocation of {bytes} bytes, and the program went \
                 wrong after the driver's out-of-memory answer. {CAPS}"
            )),
            (Ending::Interrupted, _) => {
                self.inconclusive(format_args!("interrupted under {}", run.schedule));
            }
            (Ending::Outlived, _) => self.inconclusive(
                "a process of the program still uses a driver, long after the program ended",
            ),
        }
        observed.outcome = Outcome::Final;
    }

    /// Prints the verdict on so many schedules, and saves the results.
    pub fn finish(mut self, schedules: usize) -> anyhow::Result<Exit> {
        let results = &mut self.results;
        results.totals.cases = schedules;
        if self.has_faulted {
            results
                .say("A kernel faulted, so the later work of its process was not run or checked.");
        }
        if !self.apis.is_empty() {
            let apis: Vec<_> = self.apis.iter().map(ToString::to_string).collect();
            let plural = if schedules == 1 { "" } else { "s" };
            let sample = if results.has_passed() {
                ". That is a sample of the schedules, not a proof."
            } else if self.is_incomplete {
                ". The check is incomplete."
            } else {
                ""
            };
            results.say(format_args!(
                "{schedules} schedule{plural} on simulated {}: {}{sample}",
                apis.join(" and "),
                results.verdicts()
            ));
        }
        self.results.finish()
    }

    fn locate(&mut self, finding: Finding) -> Report {
        let mut report = finding.report;
        if let Some((waiter, missing)) = finding.waiter.zip(report.next.first_mut()) {
            *missing += match (finding.api, waiter) {
                (Api::Cuda, Waiter::Queue) => " (cuEventRecord, then cuStreamWaitEvent)",
                (Api::Cuda, Waiter::Host) => " (cuStreamSynchronize or cuEventSynchronize)",
                (_, Waiter::Queue) => " (an event or a barrier)",
                (_, Waiter::Host) => " (an event or a fence)",
            };
        }
        for (row, stack) in report.timeline.rows.iter_mut().zip(&finding.stacks) {
            row.site = self.sites.describe(stack);
        }
        report
    }

    fn add(&mut self, api: Api, mut report: Report, schedule: Schedule) -> Outcome {
        let marked = report.timeline.rows.iter().filter(|row| row.marked);
        let sites: Vec<_> = marked.map(|row| row.site.clone()).collect();
        let schedule = *self
            .first_seen
            .entry((report.rule, sites.clone()))
            .or_insert(schedule);
        report.next.push(self.replay(schedule));
        let details = [
            ("sites".into(), sites.into()),
            ("replay".into(), schedule.to_string().into()),
        ];
        let (found, device) = (
            Found {
                layer: Layer::Program,
                report,
            },
            format!("{api}:0"),
        );
        let program = Path::new(&self.options.program[0])
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        self.results
            .add_with(&found, &device, &program, 1, details.into_iter().collect());
        match found.report.verdict {
            Verdict::NonPortable => Outcome::Clean,
            Verdict::Violation if self.results.is_known(&found, &device, &program) => {
                Outcome::Excused
            }
            Verdict::Violation => Outcome::Final,
        }
    }

    /// Reports that the program failed in `run`, with `context` to end the sentence.
    pub fn failure(&mut self, run: &mut Run, context: &str) {
        run.show_output();
        let (Some(status), Some(&api)) = (run.failure(), self.apis.first()) else {
            return;
        };
        let report = Report {
            rule: Rule::Expectation,
            verdict: Verdict::Violation,
            summary: format!(
                "The program fails ({status}) when {}{context}.",
                meaning(run.schedule)
            ),
            timeline: Timeline::default(),
            next: Vec::new(),
        };
        self.add(api, report, run.schedule);
    }

    pub fn fail(&mut self, why: impl Display) {
        self.is_incomplete = true;
        self.results.fail(why);
    }

    pub fn inconclusive(&mut self, why: impl Display) {
        self.is_incomplete = true;
        self.results.at_best(Exit::Inconclusive);
        self.results
            .totals
            .more
            .insert("inconclusive".into(), true.into());
        self.results.say(format_args!("inconclusive: {why}"));
    }

    fn replay(&self, schedule: Schedule) -> String {
        let words: Vec<_> = self
            .options
            .program
            .iter()
            .map(|word| quoted(&word.to_string_lossy()))
            .collect();
        let patience = match self.options.patience {
            channel::DEFAULT_PATIENCE => String::new(),
            seconds => format!(" --patience {seconds}"),
        };
        format!(
            "replay: {} run --replay {schedule}{patience} -- {}",
            program(),
            words.join(" ")
        )
    }
}

pub fn meaning(schedule: Schedule) -> String {
    match schedule {
        Schedule::Overlap => "work starts as soon as it may".into(),
        Schedule::Starve => "polls are refused".into(),
        Schedule::HoldAll => "all work is held back".into(),
        Schedule::Hold(queue) => format!(
            "queue {} in order of first use is held back",
            u64::from(queue) + 1
        ),
        Schedule::Random(_) => "work is held back at random".into(),
    }
}
