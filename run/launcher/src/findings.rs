//! Findings in the user's terms, merged by their source lines.

use crate::{
    advice::Interface,
    device::Device,
    kernels,
    observed::Outcome,
    options::Options,
    source::{self, Sites},
};
use inflight_intercept::{Stack, Token, channel::Finding};
use inflight_model::{Api, Rule, Verdict};
use inflight_report::{Found, Layer, Report};
use inflight_results::{Details, Results};
use std::{collections::BTreeMap, path::Path};

/// What findings that are merged agree in: the rule, the verdict, the places, and being known.
type Key = (Rule, Verdict, Vec<String>, bool);

pub struct Findings<'a> {
    options: &'a Options<'a>,
    sites: Sites,
    /// The run in which each finding first appeared, and what was said of it then.
    first_seen: BTreeMap<Key, (usize, Details)>,
}

impl<'a> Findings<'a> {
    pub fn new(options: &'a Options<'a>) -> Self {
        Self {
            options,
            sites: Sites::default(),
            first_seen: BTreeMap::new(),
        }
    }

    pub fn site(&mut self, stack: &Stack) -> String {
        self.sites.describe(stack)
    }

    /// Gives a finding its source lines, its kernels' short names, and its advice.
    pub fn translate(&mut self, finding: &mut Finding) {
        let advice = (finding.waiter).map(|it| Interface::of(finding, &mut self.sites).advice(it));
        let report = &mut finding.report;
        for (row, stack) in report.timeline.rows.iter_mut().zip(&finding.stacks) {
            row.site = self.sites.describe(stack);
        }
        // If one line of the user's leads to both parties, only the library's tell them apart.
        let rows = report.timeline.rows.iter_mut().zip(&finding.stacks);
        if let [first, second] = &mut Vec::from_iter(rows.filter(|(row, _)| row.marked))[..]
            && first.0.site == second.0.site
        {
            for (row, stack) in [first, second] {
                if let Some(lines) = source::library_lines(stack) {
                    row.site = format!("{lines} < {}", row.site);
                }
            }
        }
        for kernel in &mut finding.kernels {
            let short = kernels::short_name(kernel);
            let rows = report.timeline.rows.iter_mut().map(|row| &mut row.text);
            for text in rows.chain(&mut report.next).chain([&mut report.summary]) {
                *text = text.replace(&format!("`{kernel}`"), &format!("`{short}`"));
            }
            *kernel = short;
        }
        if let Some(((how, note), missing)) = advice.zip(report.next.first_mut()) {
            *missing += &format!(" ({how})");
            report.next.extend(note.map(String::from));
        }
    }

    /// Shows and counts a finding of the run with this token and number.
    pub fn add(
        &mut self,
        results: &mut Results,
        mut finding: Finding,
        token: &Token,
        run: usize,
    ) -> Outcome {
        self.translate(&mut finding);
        let mut token = token.clone();
        if !token.is_harsh() && self.options.device == Device::Simulated {
            token.suspects.extend(finding.suspect);
        }
        self.add_report(
            results,
            finding.api,
            finding.report,
            &finding.kernels,
            &token,
            run,
        )
    }

    pub fn add_report(
        &mut self,
        results: &mut Results,
        api: Api,
        mut report: Report,
        kernels: &[String],
        token: &Token,
        run: usize,
    ) -> Outcome {
        let marked = || report.timeline.rows.iter().filter(|row| row.marked);
        let sites = Vec::from_iter(marked().map(|row| row.site.clone()));
        let (rule, verdict) = (report.rule, report.verdict);
        let mut places = match (rule, verdict) {
            // A library that relies on a free to wait does so wherever an object is dropped.
            (Rule::UseAfterFree, Verdict::NonPortable) => {
                Vec::from_iter(marked().next_back().map(|free| free.text.clone()))
            }
            _ => sites.clone(),
        };
        places.sort();
        let details = Details::from_iter([
            ("sites".into(), sites.into()),
            ("kernels".into(), kernels.into()),
            ("replay".into(), token.to_string().into()),
        ]);
        (report.next).push(format!("replay: {}", self.options.replay_command(token)));
        let (layer, device) = (Layer::Program, self.options.device.id(api));
        let found = Found { layer, report };
        let program = Path::new(&self.options.program[0]).file_name();
        let program = program.unwrap_or_default().to_string_lossy();
        let is_known = results.is_known_with(&found, &device, &program, &details);
        let key = (rule, verdict, places, is_known);
        let (first_run, details) = self.first_seen.entry(key).or_insert((run, details));
        if *first_run == run {
            results.add_with(&found, &device, &program, 1, details.clone());
        }
        match (verdict, is_known, rule) {
            (Verdict::NonPortable, ..) => Outcome::Clean,
            (_, true, Rule::Deadlock) => Outcome::KnownEnd,
            (_, true, _) => Outcome::Known,
            (_, false, _) => Outcome::Final,
        }
    }
}
