//! `inflight judge`.

use super::{Exit, load};
use inflight::differential::Found;
use inflight_model::{
    Api, Malformed, Position,
    history::History,
    judge::{Labels, judge},
    limits,
};
use inflight_report::Layer;
use inflight_results::{Reporting, Results};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A history in JSON Lines
    history: PathBuf,
    #[command(flatten)]
    reporting: Reporting,
}

/// The line of each record.
struct Lines(Vec<u32>);

impl Labels for Lines {
    fn site(&self, record: usize) -> String {
        format!("line {}", self.0[record])
    }
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let mut results = Results::new(&args.reporting)?;
    let (history, judgement, lines) = load(&args.history, limits::HISTORY_BYTES, |text| {
        let history: History = text.parse()?;
        let lines = || Lines(History::record_lines(text).collect());
        if history.records.is_empty() {
            return Err(Position { line: 2, column: 1 }
                .error("expected at least one call after the header"));
        }
        let judgement = judge(&history).map_err(|error| {
            Position {
                line: lines().0[error.record],
                column: 1,
            }
            .error(error.message)
        })?;
        let lines = if judgement == Default::default() {
            Lines(Vec::new())
        } else {
            lines()
        };
        Ok::<_, Malformed>((history, judgement, lines))
    })?;
    let header = &history.header;
    let device = if header.device.is_empty() {
        header.contract.to_string()
    } else {
        header.device.clone()
    };
    let layer = if header.contract == Api::Full {
        Layer::Runtime
    } else {
        Layer::Driver
    };
    let name = args
        .history
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    results.totals.cases = 1;
    for finding in &judgement.findings {
        results.add(
            &Found {
                layer,
                report: finding.report(&history, &lines),
            },
            &device,
            &name,
            finding.count,
        );
    }
    if let Some(record) = judgement.unexplained_failure {
        results.at_best(Exit::Inconclusive);
        results.say(format_args!("inconclusive: work fails on {} with no cause in the history, and little is promised after that", lines.site(record)));
    }
    results.say(format_args!(
        "{} calls under the {} contract: {}",
        history.records.len(),
        header.contract,
        results.verdicts()
    ));
    results.finish()
}
