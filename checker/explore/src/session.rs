//! Runs a program again and again under shuttle, until the search has a verdict.

use super::{
    Coverage, Explorer, Failure, Outcome, Token, Unfinished,
    backend::Checking,
    effects::Job,
    loops::Loops,
    panics::{self, Mode},
    progress,
    run::{self, Finding, Run, Signals},
    search::{Search, Strategy},
    threads::{self, SUPERVISOR},
};
use inflight_runtime::{Device, TaskResult};
use shuttle_engine::{
    Config, FailurePersistence, MaxSteps, Runner,
    runtime::execution::ExecutionState,
    scheduler::{Schedule, Scheduler, Task, TaskId},
};
use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    rc::Rc,
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{self, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

pub(super) type Program = Arc<dyn Fn(&Device) -> TaskResult + Send + Sync>;

/// A run is not given up sooner than this, however small the budget of time.
const LEAST_SILENCE: Duration = Duration::from_secs(1);

/// Searches on a real thread of its own, so that a program which blocks it still gets a verdict.
pub(super) fn search(settings: Explorer, strategy: Strategy, program: Program) -> Outcome {
    let signals = Arc::<Signals>::default();
    let (sender, receiver) = mpsc::channel();
    let session = Session {
        settings,
        signals: signals.clone(),
        started: Instant::now(),
        is_sample: matches!(strategy, Strategy::Random { .. }),
        is_replay: matches!(strategy, Strategy::Replay(_)),
        coverage: Coverage {
            faults: settings.branching.faults,
            ..Coverage::default()
        },
        outcome: None,
    };
    let coverage = session.coverage;
    let searcher = std::thread::spawn(move || _ = sender.send(session.run(strategy, program)));
    let patience = settings.time.max(LEAST_SILENCE);
    loop {
        match receiver.recv_timeout(patience) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) if signals.alive.swap(false, Ordering::Relaxed) => {}
            Err(RecvTimeoutError::Timeout) => {
                let runs = signals.runs.load(Ordering::Relaxed);
                let why = match signals.escaped.load(Ordering::Relaxed) {
                    true => Unfinished::Escaped,
                    false => Unfinished::Silent(patience),
                };
                return Outcome::Inconclusive(Coverage { runs, ..coverage }, why);
            }
            Err(RecvTimeoutError::Disconnected) => {
                resume_unwind(searcher.join().expect_err("it ended without an outcome"))
            }
        }
    }
}

struct Session {
    settings: Explorer,
    signals: Arc<Signals>,
    started: Instant,
    is_sample: bool,
    is_replay: bool,
    coverage: Coverage,
    outcome: Option<Outcome>,
}

impl Session {
    fn run(self, strategy: Strategy, program: Program) -> Outcome {
        panics::watch(if self.is_replay {
            Mode::KeepAndPrint
        } else {
            Mode::Keep
        });
        let mut config = Config::new();
        config.failure_persistence = FailurePersistence::None;
        config.max_steps = MaxSteps::None;
        config.silence_warnings = true;
        let session = Rc::new(RefCell::new(self));
        let turns = Turns {
            session: session.clone(),
            first: Some(Search::new(strategy)),
        };
        let runner = Runner::new(turns, config);
        let ended = catch_unwind(AssertUnwindSafe(|| runner.run(move || supervise(&program))));
        let mut session = session.borrow_mut();
        // Shuttle unwinds out of the run when a spawned thread panics.
        if ended.is_err() && run::try_with(|run| run.threads.halt()).is_some() {
            run::with(|run| run.find(Finding::Panic(panics::caught())));
            progress::drain(drop);
        }
        panics::watch(Mode::Forward);
        run::replace(None).and_then(|run| session.conclude(*run));
        let outcome = session.outcome.take();
        outcome.unwrap_or_else(|| panic!("explore failed: {:?}", panics::caught()))
    }

    /// Gives the search back if it goes on after this run, and otherwise sets the outcome.
    fn conclude(&mut self, mut run: Run) -> Option<Search> {
        self.coverage.runs = run.number;
        let polls = self.settings.branching.polls;
        let was_cut = run.cut_a_poll && run.unfinished.is_none();
        self.coverage.polls = self.coverage.polls.or(was_cut.then_some(polls));
        self.coverage.loops_apart |= run.settings.loops == Loops::Apart && run.spins.count > 0;
        let coverage = self.coverage;
        let unfinished = |why| Outcome::Inconclusive(coverage, why);
        self.outcome = Some(if self.signals.escaped.load(Ordering::Relaxed) {
            unfinished(Unfinished::Escaped)
        } else if run.owners.order_shows && !self.settings.branching.owner_turns && !self.is_replay
        {
            // This run has not seen that order, so even its finding does not stand.
            self.settings.branching.owner_turns = true;
            run.search.restart();
            return Some(run.search);
        } else if let Some((finding, _)) = &run.finding {
            let token = Token {
                branching: self.settings.branching,
                deviations: run.search.deviations().to_vec(),
            };
            let mut report = run.report(finding);
            report.next.push(format!(
                "replay: Explorer::new().replay(\"{token}\", program)"
            ));
            Outcome::Failed(Box::new(Failure {
                report,
                token,
                run: run.number,
            }))
        } else if let Some(why) = run.unfinished {
            unfinished(why)
        } else if run.search.diverged() {
            unfinished(Unfinished::Nondeterministic)
        } else if !self.is_replay && self.adapt(&mut run) {
            self.coverage.loops_apart = false;
            run.search.restart();
            return Some(run.search);
        } else if !run.search.advance() {
            Outcome::Passed(self.coverage)
        } else if run.number >= self.settings.runs && self.is_sample {
            Outcome::Sampled(self.coverage)
        } else if run.number >= self.settings.runs {
            unfinished(Unfinished::Runs)
        } else if self.started.elapsed() >= self.settings.time {
            unfinished(Unfinished::Time)
        } else {
            return Some(run.search);
        });
        None
    }

    /// A search starts by leaving out orders that few programs can tell apart. This changes the
    /// settings to suit a run that ended well, and tells whether the search must start again.
    fn adapt(&mut self, run: &mut Run) -> bool {
        let (before, settings) = (self.settings, &mut self.settings);
        settings.branching.unlock_turns |= run.unlocks_show;
        if !self.is_sample {
            settings.progress_shows |= run.progress_shows();
            settings.loops = run.review_loops();
        }
        *settings != before
    }
}

/// Shuttle's scheduler, which puts every turn to the search.
struct Turns {
    session: Rc<RefCell<Session>>,
    first: Option<Search>,
}

impl Scheduler for Turns {
    fn new_execution(&mut self) -> Option<Schedule> {
        let mut session = self.session.borrow_mut();
        let search = match self.first.take() {
            Some(search) => search,
            None => session.conclude(*run::replace(None)?)?,
        };
        let run = Run::new(session.settings, search, session.signals.clone());
        run::replace(Some(Box::new(run)));
        Some(Schedule::new(0))
    }

    fn next_task(
        &mut self,
        tasks: &[&Task],
        _: Option<TaskId>,
        is_yielding: bool,
    ) -> Option<TaskId> {
        run::with(|run| {
            let abandons = run.threads.current == SUPERVISOR && run.threads.is_abandoned;
            (!abandons).then(|| run.next_thread(tasks, is_yielding).index().into())
        })
    }

    fn next_u64(&mut self) -> u64 {
        run::with(|run| run.unfinished = Some(Unfinished::Nondeterministic));
        0
    }
}

/// One run, from the start of the program to the check of what it left behind.
fn supervise(program: &Program) {
    let program = program.clone();
    threads::spawn(None, move || run_main(&program));
    threads::pause();
    run::with(|run| run.threads.is_retiring = true);
    threads::pause();

    let unfinished = ExecutionState::with(|state| {
        let tasks = (1..).map_while(|id: usize| state.try_get(id.into()));
        tasks.filter(|task| !task.finished()).count()
    });
    run::with(|run| {
        if unfinished > 0 && !run.threads.is_halted() {
            let waits = run.waits();
            let others = unfinished.saturating_sub(waits.len());
            run.find(Finding::Deadlock { waits, others });
        }
        run.threads.halt();
    });
    progress::drain(if unfinished == 0 { Job::perform } else { drop });
    run::with(|run| {
        let error = run.unheard_error().filter(|_| unfinished == 0);
        let untold = run.failures.panic(true).or(error);
        untold.into_iter().for_each(|finding| run.find(finding));
        run.threads.is_abandoned = unfinished > 0;
    });
}

fn run_main(program: &Program) {
    let backend = run::with(|run| Checking::new(run));
    let result = catch_unwind(AssertUnwindSafe(|| {
        let result = Device::unwrapped(backend).map_err(Into::into);
        result
            .and_then(|device| program(&device))
            .map_err(|error| error.to_string())
    }));
    run::with(|run| {
        let finding = match result {
            Ok(Ok(())) => None,
            // Passing on the error of an injected fault is a right way to handle it.
            Ok(Err(error)) => {
                let returned = (run.faults.struck == 0).then_some(Finding::Returned(error));
                run.failures.panic(false).or(returned)
            }
            Err(_) => Some(Finding::Panic(panics::caught())),
        };
        finding.into_iter().for_each(|finding| run.find(finding));
    });
}
