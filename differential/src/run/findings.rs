//! From a run to findings that name the scenario's own things.

use crate::outcome::Outcome;
use inflight_model::{
    Contract, GateId, Rule, Span, Target, Verdict,
    history::{Call, History, Submit, Trouble},
    judge::{Labels, judge_under},
};
use inflight_report::{Found, Layer, Report};
use inflight_scenario::{Action, Plan};
use std::collections::HashSet;

struct ScenarioLabels<'a> {
    plan: &'a Plan<'a>,
    steps: &'a [Option<usize>],
}

impl Labels for ScenarioLabels<'_> {
    fn target(&self, target: Target) -> String {
        self.plan.scenario().name(target).to_string()
    }

    fn gate(&self, gate: GateId) -> String {
        self.plan.scenario().gates[gate.index()].to_string()
    }

    fn span(&self, span: Span) -> String {
        self.plan.scenario().span_text(span).to_string()
    }

    fn submit(&self, submit: &Submit) -> String {
        self.plan
            .scenario()
            .action_text(Action::Submit(submit.id))
            .to_string()
    }

    fn site(&self, record: usize) -> String {
        match self.steps[record].map(|step| self.plan.steps()[step].at.line) {
            Some(0) => "closing check".into(),
            Some(line) => format!("line {line}"),
            None => "outside the scenario".into(),
        }
    }
}

/// What one run of a plan observed.
#[derive(Clone, Debug)]
pub struct Run {
    /// The calls and their answers.
    pub history: History,
    /// The device's contract.
    pub(crate) contract: Contract,
    /// For each record, the position of the plan's step that made it.
    pub(crate) steps: Vec<Option<usize>>,
    /// The records whose answers the scenario did not expect.
    pub(crate) unexpected: Vec<usize>,
    /// The outcome, if the run ended because the device or the host lacked something.
    pub(crate) lacked: Option<Outcome>,
}

impl Run {
    /// Whether a call blocked or hung, which a longer rerun has to confirm.
    pub(crate) fn stalled(&self) -> bool {
        self.has_trouble(|trouble| matches!(trouble, Trouble::Blocked(_) | Trouble::Hung(_)))
    }

    pub(crate) fn has_trouble(&self, sought: impl Fn(&Trouble) -> bool) -> bool {
        self.history
            .records
            .iter()
            .any(|record| matches!(&record.call, Call::Trouble { trouble, .. } if sought(trouble)))
    }

    /// Judges this run of `plan`, blaming `layer` for what the device got wrong.
    pub fn judge(&mut self, plan: &Plan, layer: Layer) -> Outcome {
        if self.has_trouble(|_| true) {
            self.explain_troubles(plan);
        }
        let findings = self.findings(plan, layer);
        match &self.lacked {
            // What a device got wrong before it turned out to lack something still counts.
            Some(outcome) if !findings.iter().any(Found::is_violation) => outcome.clone(),
            _ => Outcome::Ran(findings),
        }
    }

    /// The violations of a run that has been judged, less any that a stalled call explains.
    pub(crate) fn violations_despite_stall(mut self, plan: &Plan, layer: Layer) -> Vec<Found> {
        let is_stall = |call: &Call| {
            matches!(
                call,
                Call::Trouble {
                    trouble: Trouble::Blocked(_) | Trouble::Hung(_),
                    ..
                }
            )
        };
        let kept: Vec<_> = self
            .history
            .records
            .iter()
            .map(|record| !is_stall(&record.call))
            .collect();
        self.keep(&kept);
        let mut findings = self.findings(plan, layer);
        // A submission that never returned has no record, but may explain "not empty".
        findings.retain(|found| found.is_violation() && found.report.rule != Rule::EmptyExact);
        findings
    }

    fn findings(&self, plan: &Plan, layer: Layer) -> Vec<Found> {
        let labels = ScenarioLabels {
            plan,
            steps: &self.steps,
        };
        let own = |layer, rule, record: usize, what: &str| {
            let timeline = self.history.timeline(&[record], &[], &labels);
            let call = timeline
                .rows
                .iter()
                .find(|row| row.marked)
                .map_or("", |row| &row.text);
            let summary = format!("`{call}` ({}){what}", labels.site(record));
            Found {
                layer,
                report: Report {
                    rule,
                    verdict: Verdict::Violation,
                    summary,
                    timeline,
                    next: Vec::new(),
                },
            }
        };
        let judgement = match judge_under(&self.history, &self.contract) {
            Ok(judgement) => judgement,
            Err(error) => {
                return vec![own(
                    layer,
                    Rule::ValidCallSucceeds,
                    error.record,
                    &format!(" makes no sense: {error}"),
                )];
            }
        };
        let mut findings: Vec<Found> = judgement
            .findings
            .iter()
            .map(|finding| Found {
                layer,
                report: finding.report(&self.history, &labels),
            })
            .collect();
        // An answer that is non-portable is the device's doing, and is reported as that.
        let is_unreported = |record: &&usize| {
            let mut findings = judgement.findings.iter();
            !findings.any(|finding| finding.parties.contains(record))
        };
        if judgement.violations().next().is_none() {
            if let Some(record) = judgement.unexplained_failure {
                findings.push(own(
                    layer,
                    Rule::ValidCallSucceeds,
                    record,
                    ", although nothing in the scenario fails",
                ));
            } else if let Some(&record) = self.unexpected.iter().find(is_unreported) {
                findings.push(own(
                    Layer::Program,
                    Rule::Expectation,
                    record,
                    " is not what the scenario expects, but the API allows it",
                ));
            }
        }
        findings
    }

    fn explain_troubles(&mut self, plan: &Plan) {
        let submit = |call: &Call| {
            if let Call::Submit(submit) = call {
                Some(submit.id)
            } else {
                None
            }
        };
        let submitted: HashSet<_> = self
            .history
            .records
            .iter()
            .filter_map(|record| submit(&record.call))
            .collect();
        let mut kept = Vec::new();
        for (record, step) in self.history.records.iter_mut().zip(&self.steps) {
            if let Call::Trouble { what, .. } = &mut record.call {
                *what = step.map_or("setting up or clearing away".into(), |step| {
                    plan.scenario()
                        .action_text(plan.steps()[step].action)
                        .to_string()
                });
            }
            // A host task can run although its submission never returned.
            kept.push(!matches!(record.call, Call::Ran(id) if !submitted.contains(&id)));
        }
        self.keep(&kept);
    }

    fn keep(&mut self, kept: &[bool]) {
        if kept.contains(&false) {
            let (mut for_records, mut for_steps) = (kept.iter(), kept.iter());
            self.history
                .records
                .retain(|_| for_records.next() == Some(&true));
            self.steps.retain(|_| for_steps.next() == Some(&true));
            self.unexpected.clear();
        }
    }
}
