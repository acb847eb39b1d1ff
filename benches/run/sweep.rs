//! Whole commands under default options, for each shape of sweep.c at N and 10 N.

use crate::INFLIGHT;
use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

/// A shape, its N, and the exit status that it must get.
const SHAPES: [(&str, u32, i32); 9] = [
    ("deep", 1, 0),
    ("deep", 20_000, 0),
    ("wide", 5_000, 0),
    ("dense", 5_120, 0),
    ("buffers", 2_000, 0),
    ("ranges", 1_000, 0),
    ("unordered", 1_000, 0),
    ("polls", 2_000, 0),
    ("races", 20_000, 1),
];

pub fn time(api: &str, program: &Path) -> Result<(), String> {
    println!(
        "\n{:27}      N      at N   at 10 N  ratio",
        format!("{api}, ms for all runs")
    );
    for (shape, n, expected) in SHAPES {
        let time = |n: u32| {
            let (mut inflight, began) = (Command::new(INFLIGHT), Instant::now());
            inflight
                .arg("run")
                .arg(program)
                .args([shape, &n.to_string()]);
            match inflight.stdin(Stdio::null()).output() {
                Ok(ran) if ran.status.code() == Some(expected) => {
                    Ok(began.elapsed().as_secs_f64() * 1e3)
                }
                ran => Err(format!("{shape} {n}: {ran:?}")),
            }
        };
        let (small, large) = (time(n)?, time(10 * n)?);
        println!(
            "{shape:27} {n:6} {small:9.1} {large:9.1} {:6.1}",
            large / small
        );
    }
    Ok(())
}
