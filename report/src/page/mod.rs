//! Reports as one HTML page that needs no script, no network and no other file.

mod lanes;

use crate::report::{Report, printable};
use std::fmt::{self, Display};

/// Displays as an HTML page with each report's timeline: a lane for each queue and host thread, an
/// arrow for each dependency, and the parties to the finding marked.
#[derive(Clone, Copy, Debug)]
pub struct Page<'a> {
    /// What was run.
    pub title: &'a str,
    /// How the run ended, in a sentence.
    pub outcome: &'a str,
    /// Each report, after where it was found, such as a file or a device.
    pub reports: &'a [(&'a str, &'a Report)],
}

/// Users' text, fit for an element or a quoted attribute.
fn text(raw: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(raw)).into_owned()
}

/// The same, with each pair of backticks as code.
fn prose(raw: &str) -> String {
    let (mut html, mut rest) = (String::new(), raw);
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
    {
        html += &format!("{}<code>{}</code>", text(before), text(code));
        rest = after;
    }
    html + &text(rest)
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<svg class="defs" aria-hidden="true"><marker id="tip" viewBox="0 0 8 8" refX="13" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z"/></marker></svg>
<h1>{title}</h1>
<p>{outcome}</p>
"#,
            title = text(self.title),
            outcome = text(self.outcome),
            style = include_str!("style.css"),
        )?;
        for (number, (place, report)) in self.reports.iter().enumerate() {
            writeln!(
                f,
                r#"<section><h2><span class="{verdict}">{verdict}</span> {} <small>{}</small></h2>"#,
                report.rule,
                text(place),
                verdict = report.verdict,
            )?;
            writeln!(f, r#"<p class="summary">{}</p>"#, prose(&report.summary))?;
            writeln!(
                f,
                r#"<p class="rule">{} ({})</p>"#,
                prose(report.rule.statement()),
                text(report.rule.source())
            )?;
            lanes::draw(f, &report.timeline, number)?;
            if !report.next.is_empty() {
                writeln!(f, "<pre>{}</pre>", prose(&report.next.join("\n")))?;
            }
            writeln!(f, "</section>")?;
        }
        writeln!(f, "</html>")
    }
}
