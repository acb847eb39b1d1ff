//! The arguments of `inflight run`, and the libraries that it carries.

use inflight_launcher::{DEFAULT_PATIENCE, Library, Options, Schedule};
use inflight_results::{Exit, Reporting};
use std::{
    ffi::OsString,
    num::{NonZeroU64, NonZeroUsize},
};

/// The files that build.rs makes.
macro_rules! libraries {
    ($($name:literal),* $(,)?) => {
        &[$(Library { name: $name, bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $name)) }),*]
    };
}

static LIBRARIES: &[Library] =
    libraries!["libcuda.so.1", "libze_inflight.so.1", "libinflight_io.so"];

const AFTER_HELP: &str = "\
The program runs several times, and needs no GPU. It must use CUDA's driver API with kernels in PTX,
or Level Zero without kernels. The CUDA runtime library is not simulated.

Examples:
  inflight run -- cargo test
  inflight run --replay run1-hold-all -- ./app --size 64

Exit status: 0 no violation, 1 violation, 2 could not check the program, 3 inconclusive.";

#[derive(clap::Args)]
#[command(
    mut_arg("out", |arg| arg.help("A folder for the results, as JSON and as a page")),
    // Standard output is the program's.
    mut_arg("json", |arg| arg.requires("out").hide(true)),
    after_help = AFTER_HELP
)]
pub struct Args {
    /// How many schedules to try [default: 5, and one more for each of up to 8 queues]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Run once, under the schedule of an earlier finding
    #[arg(long, value_name = "TOKEN", conflicts_with = "runs")]
    replay: Option<Schedule>,
    /// Give up, as inconclusive, on a call that sees no command start or finish for this long
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_PATIENCE)]
    patience: NonZeroU64,
    #[command(flatten)]
    reporting: Reporting,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    inflight_launcher::run(&Options {
        program: &args.program,
        runs: args.runs,
        replay: args.replay,
        patience: args.patience,
        reporting: &args.reporting,
        libraries: LIBRARIES,
    })
}
