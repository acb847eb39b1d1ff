//! How `check`, `diff` and `judge` grow with their input, as whole commands. The baseline of each
//! is itself on a tenth of the steps, so linear growth is a ratio of 10.

mod scenarios;

use std::{
    ffi::OsStr,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

const STEPS: [usize; 2] = [20_000, 200_000];
const RUNS: usize = 2;

/// The fastest run of a command that must pass.
fn time(runs: usize, arguments: &str, paths: &[&Path]) -> Duration {
    let once = |_| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_inflight"));
        let start = Instant::now();
        let ran = command.args(arguments.split(' ')).args(paths).output();
        let ran = ran.unwrap();
        assert!(ran.status.success(), "{arguments}: {ran:?}");
        start.elapsed()
    };
    (0..runs).map(once).min().unwrap()
}

/// The times of `check` and `diff` on a scenario, and of `judge` on a history of it.
fn times(scenario: &str) -> [Duration; 3] {
    let folder = tempfile::tempdir().unwrap();
    let (file, out) = (folder.path().join("s.flight"), folder.path().join("out"));
    std::fs::write(&file, scenario).unwrap();
    time(
        1,
        "diff --device sim:full --all-histories --out",
        &[&out, &file],
    );
    let saved = out.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let histories = saved.filter(|path| path.extension() == Some(OsStr::new("jsonl")));
    [
        time(RUNS, "check", &[&file]),
        time(RUNS, "diff --device sim:full", &[&file]),
        time(RUNS, "judge", &[&histories.min().unwrap()]),
    ]
}

fn main() {
    let [short, long] = STEPS;
    println!("Seconds for {long} steps, and the ratio to {short} steps");
    println!("{:24}{:>15}{:>15}{:>15}", "", "check", "diff", "judge");
    for (name, shape) in scenarios::SHAPES {
        let [short, long] = STEPS.map(|steps| times(&shape(steps)));
        print!("{name:24}");
        for (short, long) in short.into_iter().zip(long) {
            let ratio = long.div_duration_f64(short);
            print!("{:9.2} {ratio:5.1}", long.as_secs_f64());
        }
        println!();
    }
    let [check, diff, judge] = times("queue q in-order\na = q.kernel\nwait a\n");
    println!("Two steps: check {check:.1?}, diff {diff:.1?}, judge {judge:.1?}");
    let suite = time(10, "diff --device sim", &[]);
    println!("The suite, `diff --device sim`: {suite:.1?}");
}
