//! Decides whether a history is one that the model allows.
//!
//! Phases only advance and dependencies form a DAG. So a "done" answer is an upper bound on when
//! a step happened, and a "not yet" answer or a shut gate is a lower bound. The judge takes every
//! step as late as the upper bounds allow, in one backward sweep, and then looks for a lower bound
//! that this schedule breaks. It needs no search.
//!
//! It never rejects a legal history. It is exact where no submission overlaps another submission
//! or an emptiness query on its queue, up to the first failure of a command.

mod bounds;
mod callbacks;
mod errors;
mod explain;
mod failures;
mod finding;
mod index;
mod pace;
mod progress;
mod safety;
mod stamps;

pub use explain::{Labels, Numbers};
pub use finding::{Finding, Judgement};
pub use index::Incoherent;

use crate::{Contract, history::History};

/// Judges a history by the contract that its header names.
pub fn judge(history: &History) -> Result<Judgement, Incoherent> {
    judge_under(history, &history.header.contract.contract())
}

/// Judges a history by `contract`, such as that of a device that lacks some optional part.
pub fn judge_under(history: &History, contract: &Contract) -> Result<Judgement, Incoherent> {
    let index = index::Index::new(history, contract)?;
    let bounds = bounds::Bounds::latest(&index);
    let mut findings = finding::Findings::new(contract);
    safety::check_order(&index, &bounds, &mut findings);
    safety::check_reads(&index, &bounds, &mut findings);
    stamps::check(&index, &mut findings);
    // Wrong order, or stamps from two clocks, would show as a wrong pace too.
    if findings.has_no_violation() {
        pace::check(&index, &bounds, &mut findings);
    }
    callbacks::check(&index, &mut findings);
    errors::check(&index, &bounds, &mut findings);
    failures::check(&index, &mut findings);
    progress::check(&index, &bounds, &mut findings);
    Ok(findings.into_judgement(index.unexplained_failure()))
}
