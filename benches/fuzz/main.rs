//! The rate of cases: on the simulator beside shuttle, and on a driver beside a bare loop in C.

mod driver;
mod grid;

use inflight::report::{Report, Rule, Timeline, Verdict};
use std::time::{Duration, Instant};

/// Calls of `act` a second, in the best of a few short spells.
fn rate(spell: Duration, mut act: impl FnMut(u64)) -> f64 {
    let mut calls = 0;
    let mut one_spell = || {
        let (began, first) = (Instant::now(), calls);
        while began.elapsed() < spell {
            act(calls);
            calls += 1;
        }
        (calls - first) as f64 / began.elapsed().as_secs_f64()
    };
    (0..3).map(|_| one_spell()).fold(0.0, f64::max)
}

/// What a reproducer is written for, when nothing was found.
fn no_finding() -> Report {
    Report {
        rule: Rule::ValidCallSucceeds,
        verdict: Verdict::Violation,
        summary: String::new(),
        timeline: Timeline::default(),
        next: Vec::new(),
    }
}

fn main() {
    let only = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    for (name, compare) in [("grid", grid::compare as fn()), ("driver", driver::compare)] {
        if only.as_ref().is_none_or(|only| only == name) {
            compare();
        }
    }
}
