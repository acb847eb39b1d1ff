//! What the judge returns.

use crate::{Contract, Rule, Verdict};
use smallvec::SmallVec;

/// A rule that a history breaks, with the first evidence of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The rule.
    pub rule: Rule,
    /// Whether the contract promises it.
    pub verdict: Verdict,
    /// How many times the history breaks it.
    pub count: usize,
    /// The positions of the one or two records that cannot both be right.
    pub parties: SmallVec<[usize; 2]>,
    /// The positions of the submissions that link them.
    pub links: Vec<usize>,
    /// What happened, with `{0}` and `{1}` for the parties.
    pub(super) template: &'static str,
}

/// The judge's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// At most one finding for each rule and verdict.
    pub findings: Vec<Finding>,
    /// The position of a record that shows work failing with no cause in the history. The model
    /// allows that, but little is promised afterwards, so the rest of the history proves little.
    pub unexplained_failure: Option<usize>,
}

impl Judgement {
    /// The findings that break a promise.
    pub fn violations(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.verdict == Verdict::Violation)
    }
}

pub(super) struct Findings<'a> {
    contract: &'a Contract,
    list: Vec<Finding>,
}

impl<'a> Findings<'a> {
    pub fn new(contract: &'a Contract) -> Self {
        Self {
            contract,
            list: Vec::new(),
        }
    }

    /// Whether some answer said too soon that work had finished. One that lags harms no data.
    pub fn explain_wrong_data(&self) -> bool {
        let lags = |rule| matches!(rule, Rule::EmptyExact | Rule::BlankIsComplete);
        self.list.iter().any(|finding| !lags(finding.rule))
    }

    pub fn has_no_violation(&self) -> bool {
        self.list
            .iter()
            .all(|finding| finding.verdict != Verdict::Violation)
    }

    pub fn add(&mut self, rule: Rule, parties: &[usize], template: &'static str) {
        self.add_linked(rule, parties, template, Vec::new);
    }

    /// Adds a breach that the contract allows in these circumstances.
    pub fn add_excused(&mut self, rule: Rule, parties: &[usize], template: &'static str) {
        self.count(Verdict::NonPortable, rule, parties, template, Vec::new);
    }

    pub fn add_linked(
        &mut self,
        rule: Rule,
        parties: &[usize],
        template: &'static str,
        links: impl FnOnce() -> Vec<usize>,
    ) {
        self.count(self.contract.verdict(rule), rule, parties, template, links);
    }

    fn count(
        &mut self,
        verdict: Verdict,
        rule: Rule,
        parties: &[usize],
        template: &'static str,
        links: impl FnOnce() -> Vec<usize>,
    ) {
        match self
            .list
            .iter_mut()
            .find(|known| (known.rule, known.verdict) == (rule, verdict))
        {
            Some(known) => known.count += 1,
            None => self.list.push(Finding {
                rule,
                verdict,
                count: 1,
                parties: parties.into(),
                links: links(),
                template,
            }),
        }
    }

    pub fn into_judgement(self, unexplained_failure: Option<usize>) -> Judgement {
        Judgement {
            findings: self.list,
            unexplained_failure,
        }
    }
}
