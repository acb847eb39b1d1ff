//! The runs of one command.

use crate::{
    options::Options,
    pipes, plan,
    program::{Program, Run},
    reporter::{Observed, Outcome, Reporter, meaning},
    supervisor,
};
use inflight_intercept::Schedule;
use inflight_results::Exit;
use std::num::NonZeroUsize;

struct Search<'a> {
    program: Program<'a>,
    reporter: Reporter<'a>,
    schedules: usize,
}

/// Checks a program. This forks, so no other thread may have started.
pub fn run(options: &Options) -> anyhow::Result<Exit> {
    supervisor::split(|front| {
        let mut search = Search {
            reporter: Reporter::new(options)?,
            program: Program::new(options, front)?,
            schedules: 0,
        };
        if let Err(error) = search.try_schedules(options) {
            search.reporter.fail(format_args!("{error:#}"));
        }
        // The drivers' folder may hold the room that the results need.
        drop(search.program);
        search.reporter.finish(search.schedules)
    })
}

impl Search<'_> {
    fn try_schedules(&mut self, options: &Options) -> anyhow::Result<()> {
        let (mut run, mut observed) = self.attempt(options.replay.unwrap_or_default())?;
        if observed.queues == 0 && observed.outcome == Outcome::Clean {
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
        if let Some(schedule @ Schedule::Hold(queue)) = options.replay
            && queue >= observed.queues
            && observed.outcome != Outcome::Final
        {
            anyhow::bail!(
                "{schedule} held nothing, since the program used no queue of that number. Queues \
                 count from 0, in the order of their first commands."
            );
        }
        let runs = options
            .replay
            .map(|_| 1)
            .or(options.runs.map(NonZeroUsize::get));
        let mut later = plan::later_schedules(observed.queues, runs);
        let (mut passed, mut failed) = (None, None);
        loop {
            self.schedules += 1;
            match (observed.outcome, run.failure()) {
                (Outcome::Final, _) => return Ok(()),
                (Outcome::Clean, Some(_)) => _ = failed.get_or_insert(run),
                (Outcome::Excused, Some(_)) => {}
                (_, None) if observed.queues == 0 => {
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
            (run, observed) = self.attempt(schedule)?;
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
    fn attempt(&mut self, schedule: Schedule) -> anyhow::Result<(Run, Observed)> {
        let mut observed = Observed::default();
        let take = |record| self.reporter.take(record, schedule, &mut observed);
        let mut run = self.program.run(schedule, take)?;
        self.reporter.conclude(&mut run, &mut observed);
        let excuse = if observed.outcome != Outcome::Clean || run.failure().is_none() {
            return Ok((run, observed));
        } else if run.output.is_none() && pipes::is_own_output_broken() {
            "while its output was closed or full. Running it again with that discarded."
        } else if observed.has_shared_a_page && !self.program.guards_whole_pages {
            self.program.guards_whole_pages = true;
            "while part of a pinned page was watched, which a raw system call cannot use. Running \
             it again with only whole pages watched."
        } else {
            return Ok((run, observed));
        };
        let results = &self.reporter.results;
        results.say(format_args!("The program failed {excuse}"));
        self.attempt(schedule)
    }

    /// Blames a schedule only if both it and a passing one give the same result again.
    fn confirm(&mut self, passed: Schedule, failed: &mut Run) -> anyhow::Result<()> {
        for (schedule, should_fail) in [(failed.schedule, true), (passed, false)] {
            let (again, observed) = self.attempt(schedule)?;
            if observed.outcome == Outcome::Final {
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
