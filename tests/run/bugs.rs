//! Public bugs of CUDA applications, each in its faulty and its fixed form.

use crate::{PROGRAMS, build, run};
use std::{fs, path::Path};

fn check(name: &str, rule: &str) {
    let source = format!("bugs/{name}.c");
    let program = build(&source);

    let faulty = run("", &program, "faulty");
    faulty.expect(1, "inflight run --replay run1-");
    let findings = faulty.findings();
    assert!(
        findings
            .iter()
            .all(|found| *found == format!("violation {rule}")),
        "{}",
        faulty.stderr
    );
    let sites = faulty.json["findings"].as_array().unwrap().iter();
    let sites: Vec<_> = sites
        .flat_map(|finding| finding["sites"].as_array().unwrap())
        .collect();
    let text = fs::read_to_string(Path::new(PROGRAMS).join(&source)).unwrap();
    for (line, _) in (1..)
        .zip(text.lines())
        .filter(|(_, line)| line.ends_with("// party"))
    {
        let party = format!("{source}:{line}");
        let is_named = sites
            .iter()
            .any(|site| site.as_str().unwrap().split(" < ").any(|it| it == party));
        assert!(is_named, "{party} is not named in:\n{}", faulty.stderr);
    }

    let token = faulty.json["findings"][0]["replay"].as_str().unwrap();
    let replayed = run(&format!("--replay {token}"), &program, "faulty");
    assert_eq!(replayed.json["findings"], faulty.json["findings"]);

    run("", &program, "fixed").expect(0, "0 violations, 0 non-portable");
}

macro_rules! bugs {
    ($($name:ident: $rule:literal,)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), $rule);
        }
    )*};
}

bugs! {
    b01_offload_without_wait: "race",
    b02_stream_never_joined: "race",
    b03_helper_on_new_stream: "race",
    b04_block_refilled_early: "race",
    b05_allocator_knows_one_stream: "race",
    b06_stale_event_after_merge: "race",
    b09_published_before_recorded: "race",
    b11_host_reads_early: "race",
    b12_download_does_not_block: "race",
    b13_source_changed_early: "race",
    b14_next_batch_overwrites: "race",
    b15_wired_to_stream_zero: "race",
    b16_upload_returns_early: "race",
    b17_download_on_default_stream: "race",
    b18_one_event_for_two_streams: "race",
    b21_free_in_host_function: "api-misuse",
}
