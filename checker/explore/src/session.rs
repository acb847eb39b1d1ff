//! Runs a program again and again, and spends the budget so as to prove the most.

use crate::{
    execution::{self, Program},
    explain,
    outcome::{Coverage, Failure, Outcome, Unfinished},
    panics::Mode,
    run::Run,
    search::{Extreme, Loop, Search, Strategy},
    settings::Settings,
    suspects::Suspects,
    token::{Deviation, Token},
    watchdog::{self, Patience, Shared},
};
use inflight_report::{Report, Rule};
use inflight_sim_backend::Seeded;
use rustc_hash::FxHashSet;
use std::{
    cell::RefCell,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

/// A run is not given up sooner than this, however small the budget of time.
const LEAST_SILENCE: Duration = Duration::from_secs(1);
/// The exhaustive search gets this many runs, or a quarter of the budget, to show how large it is.
const PROBE_RUNS: f64 = 2_000.0;

#[derive(Clone)]
pub(crate) enum Goal {
    Check,
    Sample(u64),
    Replay(Vec<Deviation>),
}

/// Searches on a real thread of its own, so that a program which blocks it still gets a verdict.
pub(crate) fn search(settings: Settings, goal: Goal, program: Program) -> Outcome {
    let shared = Arc::<Shared>::default();
    let [asleep, in_company, alone] =
        [20, 6, 1].map(|part| (settings.time / part).max(LEAST_SILENCE));
    let session = Session {
        settings,
        goal,
        program,
        shared: shared.clone(),
        patience: Patience {
            asleep,
            in_company,
            alone,
        },
        started: Instant::now(),
        schedules: 0,
        endless: FxHashSet::default(),
        suspects: Suspects::default(),
        coverage: Coverage {
            faults: settings.branching.faults,
            ..Coverage::default()
        },
        is_used: false,
    };
    let (coverage, patience) = (session.coverage, session.patience);
    let outcome = watchdog::watch(&shared, patience, || {
        decide(&Rc::new(RefCell::new(session)))
    });
    outcome.unwrap_or_else(|silence| {
        let why = match shared.has_escaped.load(Relaxed) {
            true => Unfinished::Escaped,
            false => Unfinished::Silent(silence),
        };
        let runs = shared.runs.load(Relaxed);
        Outcome::Inconclusive(Coverage { runs, ..coverage }, why)
    })
}

/// Why a search stops short.
enum Stop {
    /// The settings have changed to suit the program.
    Restart,
    Failed(Box<Failure>),
    Unfinished(Unfinished),
}

struct Session {
    settings: Settings,
    goal: Goal,
    program: Program,
    shared: Arc<Shared>,
    patience: Patience,
    started: Instant,
    /// How many runs there have been, besides those that settled suspects.
    schedules: u64,
    endless: FxHashSet<Loop>,
    suspects: Suspects,
    coverage: Coverage,
    /// Whether some run gave the search anything to check.
    is_used: bool,
}

type Cell = Rc<RefCell<Session>>;

fn decide(cell: &Cell) -> Outcome {
    let goal = cell.borrow().goal.clone();
    let is_finished = loop {
        let one = |strategy| Ok(explore(cell, Search::new(strategy), WHOLE)?.1);
        let is_finished = match &goal {
            Goal::Check => check(cell),
            Goal::Sample(seed) => one(Strategy::Random {
                seeded: Seeded::new(*seed),
                rarity: 1,
            }),
            Goal::Replay(deviations) => one(Strategy::Replay(deviations.clone())),
        };
        match is_finished {
            Err(Stop::Restart) => cell.borrow_mut().coverage.bound = None,
            Err(Stop::Failed(failure)) => return Outcome::Failed(failure),
            Err(Stop::Unfinished(why)) => break Err(why),
            Ok(is_finished) => break Ok(is_finished),
        }
    };
    let session = cell.borrow();
    let (coverage, is_out_of_runs) = (session.coverage, session.spent()[0] >= 1.0);
    let is_sample = matches!(goal, Goal::Sample(_));
    let why = match is_finished {
        Err(why) => why,
        Ok(_) if matches!(goal, Goal::Replay(_)) => Unfinished::NotReproduced,
        Ok(false) if !is_out_of_runs => Unfinished::Time,
        Ok(false) if !is_sample => Unfinished::Runs,
        Ok(_) if watchdog::has_stray_handle(&session.shared) => Unfinished::Escaped,
        Ok(_) if !session.is_used => Unfinished::Unused,
        Ok(true) => return Outcome::Passed(coverage),
        Ok(false) => return Outcome::Sampled(coverage),
    };
    Outcome::Inconclusive(coverage, why)
}

/// Parts of the budgets of runs and of time.
type Share = [f64; 2];
const WHOLE: Share = [1.0; 2];

/// Searches exhaustively if the budget allows, and otherwise to the highest bound that it does.
/// Tells whether that is a pass.
fn check(cell: &Cell) -> Result<bool, Stop> {
    let (settings, exhaustive) = (cell.borrow().settings, Search::new(Strategy::Exhaustive));
    let Some(highest) = settings.bound else {
        return Ok(explore(cell, exhaustive, WHOLE)?.1);
    };
    let probe = [(PROBE_RUNS / settings.runs as f64).clamp(0.02, 0.25), 0.05];
    let (mut exhaustive, mut is_finished) = explore(cell, exhaustive, probe)?;
    let fits = |runs, share| cell.borrow().fits(runs, share);
    if !is_finished && fits(exhaustive.runs_left(), 0.1) {
        (exhaustive, is_finished) = explore(cell, exhaustive, [0.25; 2])?;
    }
    if is_finished {
        return Ok(true);
    }

    let may_finish = highest == u32::MAX && fits(exhaustive.runs_left(), 1.0);
    let mut size = 0.0;
    'bounds: for bound in 0..=highest {
        let share = if may_finish && bound > 1 { 0.4 } else { 1.0 };
        if !fits(size, share) && (may_finish || bound > 1) {
            break;
        }
        let (before, mut has_met_loop) = (cell.borrow().schedules, false);
        size = 0.0;
        for extreme in [Extreme::Latest, Extreme::Earliest, Extreme::Starved] {
            // With no loop to starve, that schedule is the latest.
            if extreme != Extreme::Starved || has_met_loop {
                let search = Search::new(Strategy::Bounded(extreme, bound));
                let (search, true) = explore(cell, search, WHOLE)? else {
                    break 'bounds;
                };
                if search.runs_left() == 0.0 {
                    cell.borrow_mut().coverage.bound = None;
                    return Ok(true);
                }
                has_met_loop |= extreme == Extreme::Latest && search.has_met_loop();
                size += search.runs_left();
            }
        }
        size += (cell.borrow().schedules - before) as f64;
        cell.borrow_mut().coverage.bound = Some(bound).filter(|bound| *bound > 0);
    }
    if may_finish && explore(cell, exhaustive, WHOLE)?.1 {
        cell.borrow_mut().coverage.bound = None;
        return Ok(true);
    }
    Ok(cell.borrow().coverage.bound.is_some())
}

/// Goes on with a search until it is finished, which this tells, or `share` of a budget is spent.
fn explore(cell: &Cell, mut search: Search, share: Share) -> Result<(Search, bool), Stop> {
    let mut session = cell.borrow_mut();
    if session.schedules > 0 && session.has_spent(share) {
        return Ok((search, false));
    }
    *search.endless() = std::mem::take(&mut session.endless);
    let first = Run::new(session.settings, search, &session.shared);
    let (program, mode) = match session.goal {
        Goal::Replay(_) => (session.program.clone(), Mode::KeepAndPrint),
        _ => (session.program.clone(), Mode::Keep),
    };
    drop(session);
    let (cell, end) = (cell.clone(), Rc::new(RefCell::new(None)));
    let result = end.clone();
    execution::execute(&program, mode, first, move |mut run| {
        let mut session = cell.borrow_mut();
        let concluded = session.conclude(&mut run);
        let mut search = run.search;
        let is_finished = concluded.is_ok() && !search.advance();
        if concluded.is_ok() && !is_finished && !session.has_spent(share) {
            return Some(Run::new(session.settings, search, &session.shared));
        }
        session.endless.clone_from(search.endless());
        *result.borrow_mut() = Some(concluded.map(|()| (search, is_finished)));
        None
    });
    end.take().expect("the last run has set it")
}

impl Session {
    fn spent(&self) -> Share {
        [
            self.shared.runs.load(Relaxed) as f64 / self.settings.runs as f64,
            self.started.elapsed().div_duration_f64(self.settings.time),
        ]
    }

    fn has_spent(&self, share: Share) -> bool {
        (self.spent().iter().zip(share)).any(|(spent, share)| *spent >= share)
    }

    /// Whether so many more schedules, like those so far, would end within `share` of each budget.
    fn fits(&self, schedules: f64, share: f64) -> bool {
        let growth = 1.0 + schedules / self.schedules as f64;
        self.spent().iter().all(|spent| spent * growth <= share)
    }

    /// Judges a run that has ended.
    fn conclude(&mut self, run: &mut Run) -> Result<(), Stop> {
        let (seen, before) = (run.seen, self.settings);
        let is_replay = matches!(self.goal, Goal::Replay(_));
        let has_threads = run.threads.has_several();
        self.schedules += 1;
        self.is_used |= run.device.next_command().0 > 0
            || (has_threads || seen.synchronises) && !seen.other_device;
        self.coverage.runs = run.id.number();
        self.coverage.threads |= has_threads;
        if seen.long_poll && run.findings.unfinished().is_none() {
            self.coverage.polls = Some(before.branching.polls);
        }
        // A search starts by leaving out orders that few programs can tell apart. A run that has
        // not seen the order of an `Arc`'s owners may have a false finding too.
        self.settings.branching.owner_turns |= seen.owners && !is_replay;
        if self.settings == before {
            self.judge(run)?;
            self.settings.branching.unlock_turns |= seen.unlocks && !is_replay;
            let is_seen = run.polls.has_queried() || run.device.has_gates_or_atomics();
            self.settings.progress_shows |=
                is_seen && has_threads && matches!(self.goal, Goal::Check);
        }
        if self.settings == before {
            Ok(())
        } else {
            Err(Stop::Restart)
        }
    }

    fn judge(&mut self, run: &mut Run) -> Result<(), Stop> {
        let mut report = None;
        if !run.findings.suspects().is_empty() {
            let settled = (self.suspects).settle(run, &self.program, &self.shared, self.patience);
            self.coverage.runs = self.shared.runs.load(Relaxed);
            self.coverage.suspects = self.suspects.ordered();
            report = settled.map_err(Stop::Unfinished)?;
        }
        let report = report.or_else(|| Some(explain::report(run, run.findings.first()?)));
        // What never comes may be up to a thread of `std`.
        let is_stuck = |it: &Report| matches!(it.rule, Rule::Deadlock | Rule::EndlessPoll);
        let has_escaped = report.as_ref().is_some_and(is_stuck) && watchdog::has_child();
        let why = match (report, run.findings.unfinished()) {
            _ if has_escaped || self.shared.has_escaped.load(Relaxed) => Unfinished::Escaped,
            (_, Some(Unfinished::ForeignHandle)) => Unfinished::ForeignHandle,
            (Some(report), _) => return Err(Stop::Failed(failure(run, report))),
            (None, Some(why)) => why.clone(),
            (None, None) if run.search.has_diverged() => Unfinished::Nondeterministic,
            (None, None) => return Ok(()),
        };
        Err(Stop::Unfinished(why))
    }
}

fn failure(run: &Run, mut report: Report) -> Box<Failure> {
    let (mut branching, (deviations, is_extended)) = (run.settings.branching, run.search.token());
    branching.extended = is_extended;
    let token = Token {
        branching,
        deviations: deviations.to_vec(),
    };
    (report.next).push(format!(
        "replay: Explorer::new().replay(\"{token}\", program)"
    ));
    Box::new(Failure {
        report,
        token,
        run: run.id.number(),
    })
}
