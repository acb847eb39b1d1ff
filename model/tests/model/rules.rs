//! Each rule of devices has a history that breaks it, and a twin that does not.

use inflight_model::{Api, Nanos, Rule, Rules, Verdict, history::History, judge::judge};
use serde_json::{Value, json};

/// The rules that programs break, which plans and the checker report.
const OF_PROGRAMS: [Rule; 7] = [
    Rule::Race,
    Rule::UseAfterFree,
    Rule::OutOfBounds,
    Rule::Deadlock,
    Rule::EndlessPoll,
    Rule::Expectation,
    Rule::ApiMisuse,
];
const IN_ORDER: u32 = 0;
const OTHER: u32 = 1;
const ANY_ORDER: u32 = 2;
const PROFILING: u32 = 3;

/// One thread's calls, a microsecond apart, after it has created the four queues.
fn history(api: Api, calls: &[Value]) -> History {
    let queue =
        |id, order, profiling| json!({"queue": {"id": id, "order": order, "profiling": profiling}});
    let queues = [
        queue(IN_ORDER, "in-order", false),
        queue(OTHER, "in-order", false),
        queue(ANY_ORDER, "out-of-order", false),
        queue(PROFILING, "in-order", true),
    ];
    let records = (0..).zip(queues.iter().chain(calls)).map(
        |(at, call)| json!({"thread": 0, "begin": 1000 * at, "end": 1000 * at + 500, "call": call}),
    );
    let lines: Vec<String> = [json!({"inflight-history": 1, "contract": api})]
        .into_iter()
        .chain(records)
        .map(|line| line.to_string())
        .collect();
    lines.join("\n").parse().unwrap()
}

fn submit(id: u32, queue: u32, kind: &str, more: Value) -> Value {
    let mut fields = json!({"id": id, "queue": queue, "kind": kind});
    fields
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().cloned().unwrap());
    json!({"submit": fields})
}

fn kernel(id: u32, queue: u32) -> Value {
    submit(id, queue, "kernel", json!({}))
}

fn held(id: u32, queue: u32) -> Value {
    submit(id, queue, "kernel", json!({"hold": {"before": 0}}))
}

fn status(of: u32, is: &str) -> Value {
    json!({"status": {"of": of, "is": is}})
}

fn wait(event: u32) -> Value {
    json!({"wait": {"on": {"event": event}}})
}

fn failed_wait(event: u32) -> Value {
    json!({"wait": {"on": {"event": event}, "failed": true}})
}

fn empty(is: bool) -> Value {
    json!({"empty": {"queue": IN_ORDER, "is": is}})
}

fn stamps(of: u32, [submit, start, end]: [u64; 3]) -> Value {
    json!({"stamps": {"of": of, "are": {"given": {"submit": submit, "start": start, "end": end}}}})
}

fn no_stamps(why: &str) -> Value {
    json!({"stamps": {"of": 0, "are": why}})
}

fn read(seen: u32) -> Value {
    json!({"read": {"span": {"buffer": 0, "start": 0, "end": 8}, "seen": seen, "expected": 1}})
}

fn trouble(trouble: Value) -> Value {
    json!({"trouble": {"what": "a call", "trouble": trouble}})
}

fn hung(how: &str, event: u32) -> Value {
    trouble(json!({"hung": {how: {"event": event}}}))
}

fn errors(from: &[u32]) -> Value {
    json!({"errors": {"queue": IN_ORDER, "from": from}})
}

/// The rule, the API, the calls that lead up, the wrong last call and a right one.
type Row = (Rule, Api, Vec<Value>, Value, Value);

#[rustfmt::skip]
fn rows() -> Vec<Row> {
    use {Api::*, Rule::*};
    let flush = |queue: u32| json!({"flush": queue});
    let after = |id, queue, kind| submit(id, queue, kind, json!({"after": [0]}));
    let plain = |id, queue, kind| submit(id, queue, kind, json!({}));
    let failing = |kind| submit(0, IN_ORDER, kind, json!({"fails": true}));
    let (done, not_yet) = (|id| status(id, "complete"), |id| status(id, "submitted"));
    let two_stamped = || vec![kernel(0, PROFILING), kernel(1, PROFILING), wait(1), stamps(0, [100, 300, 400])];
    let called = |with| json!({"called": {"of": {"event": 0}, "with": with}});
    let set = || json!({"set-callback": {"event": 0}});
    vec![
        (StatusMonotone, OpenCl, vec![kernel(0, IN_ORDER), done(0)], status(0, "running"), done(0)),
        (StatusMonotone, Sycl, vec![kernel(0, IN_ORDER), status(0, "running")], not_yet(0), status(0, "running")),
        (DepsBeforeStart, OpenCl, vec![held(0, IN_ORDER), after(1, OTHER, "copy")], status(1, "running"), not_yet(1)),
        (InOrderChain, Cuda, vec![held(0, IN_ORDER), kernel(1, IN_ORDER)], done(1), not_yet(1)),
        (CompleteClosed, Sycl, vec![kernel(0, IN_ORDER), after(1, OTHER, "copy"), done(1)], not_yet(0), done(0)),
        (WaitCompletes, OpenCl, vec![kernel(0, ANY_ORDER), json!({"wait": {"on": {"queue": ANY_ORDER}}})], not_yet(0), done(0)),
        (WaitPublishes, OpenCl, vec![kernel(0, IN_ORDER), wait(0)], read(2), read(1)),
        (WaitPublishes, Cuda, vec![kernel(0, IN_ORDER), json!({"drop": {"queue": IN_ORDER}}), wait(0)], read(2), read(1)),
        (MarkerCovers, OpenCl, vec![held(0, ANY_ORDER), kernel(1, ANY_ORDER), plain(2, ANY_ORDER, "marker")], done(2), done(1)),
        (BarrierFences, OpenCl, vec![held(0, IN_ORDER), kernel(1, ANY_ORDER), after(2, ANY_ORDER, "barrier"), kernel(3, ANY_ORDER)], done(3), done(1)),
        (HostTaskOrdered, Sycl, vec![submit(0, IN_ORDER, "host-task", json!({"hold": {"during": 0}}))], done(0), status(0, "running")),
        (HostTaskOrdered, Cuda, vec![held(0, IN_ORDER), plain(1, IN_ORDER, "host-task")], json!({"ran": 1}), not_yet(1)),
        (WaitSnapshots, Cuda, vec![held(0, IN_ORDER), after(1, OTHER, "kernel"), submit(2, PROFILING, "marker", json!({"reuses": 0}))], done(1), done(2)),
        (BlankIsComplete, Cuda, vec![held(0, IN_ORDER), plain(1, IN_ORDER, "blank")], not_yet(1), done(1)),
        (DropKeepsWork, Cuda, vec![kernel(0, IN_ORDER), json!({"drop": {"queue": IN_ORDER}})], hung("wait", 0), wait(0)),
        (WaitDrives, OpenCl, vec![kernel(0, IN_ORDER)], hung("wait", 0), wait(0)),
        (FlushDrives, OpenCl, vec![kernel(0, IN_ORDER), flush(IN_ORDER)], hung("poll", 0), done(0)),
        (PollDrives, Cuda, vec![kernel(0, IN_ORDER)], hung("poll", 0), done(0)),
        (LinkedQueuesProgress, OpenCl, vec![kernel(0, IN_ORDER), flush(IN_ORDER), after(1, OTHER, "kernel")], hung("wait", 1), wait(1)),
        (SubmitReturns, Sycl, vec![held(0, IN_ORDER)], trouble(json!({"blocked": "submit"})), kernel(1, IN_ORDER)),
        (EmptySound, Cuda, vec![held(0, IN_ORDER)], empty(true), empty(false)),
        (EmptyExact, Sycl, vec![kernel(0, IN_ORDER), kernel(1, IN_ORDER), wait(1)], empty(false), empty(true)),
        (EmptyExact, Cuda, vec![], empty(false), empty(true)),
        (EmptyPublishes, Cuda, vec![kernel(0, IN_ORDER), empty(true)], read(2), read(1)),
        (StampsOrdered, OpenCl, vec![kernel(0, PROFILING), wait(0)], stamps(0, [5, 4, 6]), stamps(0, [0, 0, 0])),
        (SubmitInCall, Sycl, two_stamped(), stamps(1, [0, 500, 600]), stamps(1, [100, 500, 600])),
        (OneTimebase, Sycl, two_stamped(), stamps(1, [200, 1 << 50, 1 << 50]), stamps(1, [200, 500, 600])),
        (StampsFollowDeps, OpenCl, two_stamped(), stamps(1, [200, 350, 600]), stamps(1, [200, 400, 600])),
        (ProfilingOptIn, OpenCl, vec![kernel(0, IN_ORDER), wait(0)], stamps(0, [1, 2, 3]), no_stamps("profiling-off")),
        (StampsWhenReady, OpenCl, vec![held(0, PROFILING)], stamps(0, [1, 2, 3]), no_stamps("not-ready")),
        (StampsWhenReady, Cuda, vec![kernel(0, PROFILING), wait(0)], no_stamps("not-ready"), stamps(0, [1, 2, 3])),
        (StampsKeepPace, Sycl, two_stamped(), stamps(1, [200, 500, 50_000_000]), stamps(1, [200, 500, 5_000_000])),
        (CallbackOnce, OpenCl, vec![kernel(0, IN_ORDER), set(), called("complete")], called("complete"), done(0)),
        (CallbackOnce, OpenCl, vec![kernel(0, IN_ORDER), set(), wait(0)], trouble(json!({"hung": {"callback": {"event": 0}}})), called("complete")),
        (CallbackOnce, OpenCl, vec![held(0, IN_ORDER), set(), json!({"fail": 0}), status(0, "failed")], trouble(json!({"hung": {"callback": {"event": 0}}})), called("failed")),
        (CallbackNotEarly, OpenCl, vec![held(0, IN_ORDER), set()], called("complete"), not_yet(0)),
        (CallbackNotEarly, OpenCl, vec![kernel(0, IN_ORDER), set()], called("running"), called("complete")),
        (CallbackNotEarly, OpenCl, vec![kernel(0, IN_ORDER), set(), called("complete")], not_yet(0), done(0)),
        (CallbackNotEarly, OpenCl, vec![], json!({"called": {"of": {"gate": 0}, "with": "complete"}}), json!({"open": 0})),
        (CallbackOnce, OpenCl, vec![json!({"open": 0})], trouble(json!({"hung": {"callback": {"gate": 0}}})), json!({"called": {"of": {"gate": 0}, "with": "complete"}})),
        (ErrorOnce, Sycl, vec![failing("host-task"), wait(0), errors(&[0])], errors(&[0]), errors(&[])),
        (ErrorRouting, Sycl, vec![failing("host-task"), wait(0)], errors(&[]), errors(&[0])),
        (ThrowCompletes, Sycl, vec![failing("host-task"), json!({"ran": 0})], failed_wait(0), wait(0)),
        (FailureTerminal, OpenCl, vec![kernel(0, IN_ORDER), status(0, "failed")], wait(0), failed_wait(0)),
        (FailedGateKills, OpenCl, vec![held(0, IN_ORDER), json!({"fail": 0})], done(0), status(0, "failed")),
        (FailedGateKills, OpenCl, vec![held(0, IN_ORDER), json!({"fail": 0})], hung("wait", 0), failed_wait(0)),
        (StickyFault, Cuda, vec![failing("kernel"), failed_wait(0), kernel(1, OTHER)], wait(1), failed_wait(1)),
        (FaultSkipsHostFn, Cuda, vec![failing("kernel"), plain(1, IN_ORDER, "host-task")], json!({"ran": 1}), failed_wait(1)),
        (ValidCallSucceeds, LevelZero, vec![], trouble(json!({"crashed": "signal 11"})), kernel(0, IN_ORDER)),
        (ZeroBytesAccepted, Full, vec![], trouble(json!({"refused-zero-bytes": "-30"})), submit(0, IN_ORDER, "copy", json!({"zero-bytes": true}))),
    ]
}

fn findings(api: Api, calls: &[Value], last: Value) -> Vec<(Rule, Verdict)> {
    let calls = [calls, &[last]].concat();
    judge(&history(api, &calls))
        .unwrap()
        .findings
        .iter()
        .map(|finding| (finding.rule, finding.verdict))
        .collect()
}

#[test]
fn each_rule_is_reported_under_its_own_name_and_only_when_broken() {
    for (rule, api, calls, wrong, right) in rows() {
        let verdict = if rule == Rule::StampsFollowDeps {
            Verdict::NonPortable
        } else {
            Verdict::Violation
        };
        assert_eq!(findings(api, &calls, wrong), [(rule, verdict)]);
        assert_eq!(findings(api, &calls, right), [], "the twin of {rule}");
    }
}

#[test]
fn every_rule_of_devices_has_a_row() {
    let covered: Rules = rows()
        .into_iter()
        .map(|row| row.0)
        .chain(OF_PROGRAMS)
        .collect();
    assert_eq!(!covered, Rules::empty());
}

#[test]
fn what_an_api_does_not_promise_is_no_violation() {
    let linked = [
        kernel(0, IN_ORDER),
        submit(1, OTHER, "kernel", json!({"after": [0]})),
    ];
    let allowed = [
        (
            Rule::FailedGateKills,
            findings(
                Api::OpenCl,
                &[json!({"fail": 0}), held(0, IN_ORDER)],
                hung("wait", 0),
            ),
        ),
        (
            Rule::EndlessPoll,
            findings(Api::OpenCl, &[kernel(0, IN_ORDER)], hung("poll", 0)),
        ),
        (
            Rule::Deadlock,
            findings(Api::OpenCl, &linked, hung("wait", 1)),
        ),
        (
            Rule::Deadlock,
            findings(
                Api::Cuda,
                &[held(0, IN_ORDER), kernel(1, OTHER)],
                hung("wait", 1),
            ),
        ),
        (
            Rule::SubmitReturns,
            findings(
                Api::Cuda,
                &[held(0, IN_ORDER)],
                trouble(json!({"blocked": "submit"})),
            ),
        ),
        (
            Rule::ZeroBytesAccepted,
            findings(
                Api::OpenCl,
                &[],
                trouble(json!({"refused-zero-bytes": "-30"})),
            ),
        ),
        (
            Rule::ValidCallSucceeds,
            findings(
                Api::OpenCl,
                &[held(0, IN_ORDER), json!({"fail": 0})],
                trouble(json!({"crashed": "signal 6"})),
            ),
        ),
    ];
    for (rule, found) in allowed {
        assert_eq!(found, [(rule, Verdict::NonPortable)]);
    }
}

/// The rules that `calls` break if the host pauses for 200 ms before the one at `pause`.
fn with_a_pause(api: Api, wrap: Option<u64>, pause: usize, calls: &[Value]) -> Vec<Rule> {
    let mut history = history(api, calls);
    history.header.stamps_wrap = wrap.map(Nanos);
    for record in &mut history.records[4 + pause..] {
        (record.begin, record.end) = (
            record.begin + Nanos::millis(200),
            record.end + Nanos::millis(200),
        );
    }
    judge(&history)
        .unwrap()
        .findings
        .iter()
        .map(|finding| finding.rule)
        .collect()
}

#[test]
fn a_clock_that_runs_too_slowly_or_too_fast_is_found_even_if_it_wraps() {
    const MS: u64 = 1_000_000;
    for (gap, is_right) in [
        (200 * MS / 83, false),
        (400 * MS, false),
        (200 * MS, true),
        (185 * MS, true),
    ] {
        for (api, wrap) in [(Api::OpenCl, None), (Api::LevelZero, Some(1_000 * MS))] {
            let (first, second) = (900 * MS, (900 * MS + gap) % wrap.unwrap_or(u64::MAX));
            let calls = [
                kernel(0, PROFILING),
                wait(0),
                kernel(1, PROFILING),
                wait(1),
                stamps(0, [first; 3]),
                stamps(1, [second; 3]),
            ];
            let expected = if is_right {
                vec![]
            } else {
                vec![Rule::StampsKeepPace]
            };
            assert_eq!(with_a_pause(api, wrap, 2, &calls), expected, "{api} {gap}");
        }
    }
}

#[test]
fn a_command_that_was_seen_running_and_then_held_lasts_that_long() {
    let lasting = |seen, end| {
        let held = submit(0, PROFILING, "kernel", json!({"hold": {"during": 0}}));
        with_a_pause(
            Api::Sycl,
            None,
            2,
            &[
                held,
                status(0, seen),
                json!({"open": 0}),
                wait(0),
                stamps(0, [5, 5, end]),
            ],
        )
    };
    assert_eq!(lasting("running", 5), [Rule::StampsKeepPace]);
    assert_eq!(lasting("running", 200_000_000), [] as [Rule; 0]);
    assert_eq!(lasting("submitted", 5), [] as [Rule; 0]);
}

#[test]
fn an_answer_that_lags_does_not_hide_wrong_data() {
    let span = json!({"buffer": 0, "start": 0, "end": 8});
    let read = json!({"read": {"span": span, "seen": 1, "expected": 2}});
    let history = history(
        Api::LevelZero,
        &[kernel(0, IN_ORDER), wait(0), empty(false), read],
    );
    let judgement = judge(&history).unwrap();
    let broken: Vec<_> = judgement.violations().map(|finding| finding.rule).collect();
    assert_eq!(broken, [Rule::WaitPublishes]);
}

#[test]
fn a_refusal_after_a_failure_is_allowed_but_shown() {
    let refusal = json!({"trouble": {"what": "a call", "trouble": {"refused": "no"}}});
    assert_eq!(
        findings(
            Api::OpenCl,
            &[held(0, IN_ORDER), json!({"fail": 0})],
            refusal
        ),
        [(Rule::ValidCallSucceeds, Verdict::NonPortable)]
    );
}

#[test]
fn a_snapshot_of_not_empty_may_be_followed_by_complete() {
    assert_eq!(
        findings(
            Api::Cuda,
            &[kernel(0, IN_ORDER), empty(false)],
            status(0, "complete")
        ),
        []
    );
}

#[test]
fn the_table_in_the_docs_is_that_of_the_code() {
    use strum::IntoEnumIterator;
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md")).unwrap();
    let row = |rule: Rule| {
        let apis: Vec<String> = Api::iter()
            .filter(|api| api.contract().promises(rule))
            .map(|api| api.to_string())
            .collect();
        let by = if OF_PROGRAMS.contains(&rule) {
            "programs".into()
        } else if apis.len() == Api::iter().len() {
            "all".into()
        } else if apis.is_empty() {
            "none".into()
        } else {
            apis.join(", ")
        };
        format!(
            "| `{rule}` | {} | {by} | {} |",
            rule.statement(),
            rule.source()
        )
    };
    let table = Rules::all().iter().map(row).collect::<Vec<_>>().join("\n");
    assert!(
        page.contains(&format!("|---|\n{table}\n\n")),
        "docs/rules.md needs this table:\n{table}\n"
    );
}
