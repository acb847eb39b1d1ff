//! The HTML page of a report.

use inflight_report::{Page, Report, Row, Timeline};
use inflight_report::{Rule, Verdict};

/// A chain of `rows` steps over two lanes, with the first and the last marked.
fn page(name: &str, rows: usize) -> String {
    let row = |at: usize| Row {
        lane: at % 2,
        text: format!("{name} {at}"),
        site: name.into(),
        after: at.checked_sub(1).into_iter().collect(),
        marked: at == 0 || at == rows - 1,
    };
    let report = Report {
        rule: Rule::Race,
        verdict: Verdict::Violation,
        summary: name.into(),
        timeline: Timeline {
            lanes: vec![name.into(); 2],
            rows: (0..rows).map(row).collect(),
        },
        next: vec![name.into()],
    };
    let page = Page {
        title: name,
        outcome: name,
        reports: &[(name, &report)],
    };
    page.to_string()
}

#[test]
fn draws_each_dependency_and_marks_both_parties() {
    let page = page("step", 5);
    assert_eq!(page.matches(r#"class="arrow""#).count(), 4);
    assert_eq!(page.matches(r#"class="step marked""#).count(), 2);
    assert_eq!(page.matches(r#"class="step""#).count(), 3);
}

#[test]
fn names_add_no_markup() {
    let markup = |page: String| ['<', '>', '"', '\''].map(|sign| page.matches(sign).count());
    let hostile = page("\"'><script>alert(1)</script>", 3);
    assert!(hostile.contains("&lt;script&gt;"));
    assert_eq!(markup(hostile), markup(page("plain", 3)));
}

#[test]
fn a_long_timeline_keeps_both_parties_and_counts_what_it_leaves_out() {
    let page = page("step", 100_000);
    assert_eq!(page.matches(r#"class="step marked""#).count(), 2);
    assert!(page.contains("98000 steps not shown"));
}
