//! Single CUDA calls, beside a real driver if one is installed.

use crate::INFLIGHT;
use std::{path::Path, process::Command};

/// Each figure that the program prints, with its name.
fn figures(program: &mut Command) -> Option<Vec<(f64, String)>> {
    let output = program.output().ok().filter(|it| it.status.success())?;
    let figure = |line: &str| {
        let (time, name) = line.split_once(' ')?;
        Some((time.parse().ok()?, name.to_owned()))
    };
    let text = String::from_utf8(output.stdout).ok()?;
    text.lines().map(figure).collect()
}

pub fn compare(program: &Path) -> Result<(), String> {
    let simulated = |token| {
        let mut inflight = Command::new(INFLIGHT);
        figures(inflight.args(["run", "--replay", token]).arg(program))
            .ok_or("the simulated run failed")
    };
    let (first, held) = (simulated("run1-overlap")?, simulated("run1-hold-all")?);
    let real = figures(&mut Command::new(program));
    let columns = real.as_ref().map_or("", |_| "       GPU  first run / GPU");
    println!("{:46} first run  all held{columns}", "us a call");
    for (row, ((time, name), (held, _))) in first.iter().zip(&held).enumerate() {
        print!("{name:46} {time:9.2} {held:9.2}");
        match real.as_ref().and_then(|real| real.get(row)) {
            Some((gpu, _)) => println!(" {gpu:9.2} {:16.2}", time / gpu),
            None => println!(),
        }
    }
    if real.is_none() {
        println!("No real CUDA driver ran the program, so there is no ratio to a GPU.");
    }
    Ok(())
}
