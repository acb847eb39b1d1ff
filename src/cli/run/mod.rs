//! `inflight run`.

mod drivers;
mod input;
mod keeper;
mod pipes;
mod plan;
mod processes;
mod program;
mod reporter;
mod sites;

use super::{Exit, output};
use inflight_results::Reporting;
use inflight_simulator::{Schedule, channel};
use program::{Program, Run};
use reporter::{Heard, Outcome, Reporter, meaning};
use std::{
    ffi::OsString,
    num::{NonZeroU64, NonZeroUsize},
};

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
    #[arg(long, value_name = "SECONDS", default_value_t = channel::DEFAULT_PATIENCE)]
    patience: NonZeroU64,
    #[command(flatten)]
    reporting: Reporting,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    program: Vec<OsString>,
}

struct Search<'a> {
    program: Program<'a>,
    reporter: Reporter<'a>,
    schedules: usize,
}

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    keeper::split(|front| {
        let mut search = Search {
            reporter: Reporter::new(args)?,
            program: Program::new(&args.program, args.patience.get(), front)?,
            schedules: 0,
        };
        if let Err(error) = search.try_schedules(args) {
            search.reporter.fail(format_args!("{error:#}"));
        }
        // The drivers' folder may hold the room that the results need.
        drop(search.program);
        search.reporter.finish(search.schedules)
    })
}

impl Search<'_> {
    fn try_schedules(&mut self, args: &Args) -> anyhow::Result<()> {
        let (mut run, mut heard) = self.attempt(args.replay.unwrap_or_default())?;
        if heard.queues == 0 && heard.outcome == Outcome::Clean {
            self.schedules = usize::from(!self.reporter.apis.is_empty());
            let what = match self.schedules {
                0 => "never used a simulated device, through libcuda.so.1 or Level Zero's loader",
                _ => "gave the simulated device no command",
            };
            let failure = run
                .failure()
                .map(|status| format!(" It failed ({status})."));
            anyhow::bail!(
                "the program {what}, so nothing was checked.{}",
                failure.unwrap_or_default()
            );
        }
        if let Some(schedule @ Schedule::Hold(queue)) = args.replay
            && queue >= heard.queues
            && heard.outcome != Outcome::Final
        {
            anyhow::bail!(
                "{schedule} held nothing, since the program used no queue of that number. Queues \
                 count from 0, in the order of their first commands."
            );
        }
        let runs = args.replay.map(|_| 1).or(args.runs.map(NonZeroUsize::get));
        let mut later = plan::later_schedules(heard.queues, runs);
        let (mut passed, mut failed) = (None, None);
        loop {
            self.schedules += 1;
            match (heard.outcome, run.failure()) {
                (Outcome::Final, _) => return Ok(()),
                (Outcome::Clean, Some(_)) => _ = failed.get_or_insert(run),
                (Outcome::Excused, Some(_)) => {}
                (_, None) if heard.queues == 0 => {
                    self.schedules -= 1;
                    self.reporter.inconclusive(format_args!(
                        "the program gave the device no command under {}. If it remembers \
                         results from run to run, turn that off",
                        run.schedule
                    ));
                    return Ok(());
                }
                (_, None) => _ = passed.get_or_insert(run.schedule),
            }
            if let (Some(passed), Some(failed)) = (passed, &mut failed) {
                return self.confirm(passed, failed);
            }
            let Some(schedule) = later.next() else { break };
            (run, heard) = self.attempt(schedule)?;
        }
        let context = match self.schedules {
            1 => "",
            _ => ". It passed under no schedule, so the cause may have nothing to do with order",
        };
        if let Some(failed) = &mut failed {
            self.reporter.failure(failed, context);
        }
        Ok(())
    }

    /// Runs the program under `schedule`, and again if this command may have made it fail.
    fn attempt(&mut self, schedule: Schedule) -> anyhow::Result<(Run, Heard)> {
        let mut heard = Heard::default();
        let take = |record| self.reporter.take(record, schedule, &mut heard);
        let mut run = self.program.run(schedule, take)?;
        self.reporter.conclude(&mut run, &mut heard);
        let excuse = if heard.outcome != Outcome::Clean || run.failure().is_none() {
            return Ok((run, heard));
        } else if run.output.is_none() && pipes::is_own_output_broken() {
            "while its output was closed or full. Running it again with that discarded."
        } else if heard.has_shared_a_page && !self.program.guards_whole_pages {
            self.program.guards_whole_pages = true;
            "while part of a pinned page was watched, which a raw system call cannot use. Running \
             it again with only whole pages watched."
        } else {
            return Ok((run, heard));
        };
        let results = &self.reporter.results;
        results.say(format_args!("The program failed {excuse}"));
        self.attempt(schedule)
    }

    /// Blames a schedule only if both it and a passing one give the same result again.
    fn confirm(&mut self, passed: Schedule, failed: &mut Run) -> anyhow::Result<()> {
        for (schedule, should_fail) in [(failed.schedule, true), (passed, false)] {
            let (again, heard) = self.attempt(schedule)?;
            if heard.outcome == Outcome::Final {
                return Ok(());
            }
            if again.failure().is_some() != should_fail {
                failed.show_output();
                self.reporter.inconclusive(format_args!(
                    "the program both passed and failed under {schedule}, so it depends on more \
                     than the schedule, such as its threads or an earlier run's files"
                ));
                return Ok(());
            }
        }
        let context = format!(", and passes when {}", meaning(passed));
        self.reporter.failure(failed, &context);
        Ok(())
    }
}
