//! Makes runs under shuttle, from the start of the program to the check of what it left behind.

use crate::{
    backend::Checking,
    commands,
    device::Aim,
    findings::Finding,
    log::Identity,
    outcome::Unfinished,
    panics::{self, Mode},
    run::{self, Run},
    tasks,
    threads::{SUPERVISOR, Stage},
    turns,
};
use inflight_model::{ThreadId, backend::Error};
use inflight_races::Event;
use inflight_runtime::{Device, TaskResult};
use shuttle_engine::{
    Config, FailurePersistence, MaxSteps, Runner,
    runtime::execution::ExecutionState,
    scheduler::{Schedule, Scheduler, Task, TaskId},
};
use smallvec::SmallVec;
use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    rc::Rc,
    sync::Arc,
};

pub(crate) type Program = Arc<dyn Fn(&Device) -> TaskResult + Send + Sync>;

/// Takes a run that has ended, and gives the next if there is one.
type Next = Rc<RefCell<dyn FnMut(Box<Run>) -> Option<Box<Run>>>>;

/// Makes the run `first`, and then each that `next` gives.
pub(crate) fn execute(
    program: &Program,
    mode: Mode,
    first: Box<Run>,
    next: impl FnMut(Box<Run>) -> Option<Box<Run>> + 'static,
) {
    let (next, mut first): (Next, _) = (Rc::new(RefCell::new(next)), Some(first));
    panics::watch(mode);
    while first.is_some() {
        let mut config = Config::new();
        config.failure_persistence = FailurePersistence::None;
        config.max_steps = MaxSteps::None;
        let (next_of_runner, program) = (next.clone(), program.clone());
        let runner = Runner::new(Turns(first.take(), next_of_runner), config);
        // Shuttle unwinds out of the run when a spawned thread panics.
        if let Err(panic) =
            catch_unwind(AssertUnwindSafe(|| runner.run(move || supervise(&program))))
        {
            if run::try_with(|run| fail(run, Finding::Panic(panics::caught()))).is_none() {
                resume_unwind(panic);
            }
            end(false);
            first = run::replace(None).and_then(|run| next.borrow_mut()(run));
        }
    }
    panics::watch(Mode::Forward);
}

/// Shuttle's scheduler, which puts every turn to the search.
struct Turns(Option<Box<Run>>, Next);

impl Scheduler for Turns {
    fn new_execution(&mut self) -> Option<Schedule> {
        let run = (self.0.take()).or_else(|| self.1.borrow_mut()(run::replace(None)?))?;
        run::replace(Some(run));
        Some(Schedule::new(0))
    }

    fn next_task(&mut self, tasks: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        let ids = tasks.iter().map(|task| ThreadId::at(task.id().into()));
        let runnable: SmallVec<[_; 8]> = ids.collect();
        run::with(|run| {
            let is_over =
                (run.threads.stage(), run.threads.current()) == (Stage::Abandoned, SUPERVISOR);
            (!is_over).then(|| turns::next_thread(run, &runnable).index().into())
        })
    }

    fn next_u64(&mut self) -> u64 {
        run::with(|run| run.findings.give_up(Unfinished::Nondeterministic));
        0
    }
}

fn supervise(program: &Program) {
    let program = program.clone();
    let main = tasks::spawn(move || run_main(&program));
    run::with(|run| run.threads.add(main, Identity::default().child(1)));
    turns::pause();
    while run::with(|run| run.holding.held().is_some() && !run.threads.is_halted()) {
        // Work that nothing holds could have run meanwhile.
        commands::drain(Aim::Begun, true);
        tasks::release(run::with(|run| {
            run.polls.note_change();
            (run.holding.end()).map_or_else(Default::default, |command| run.device.end(command))
        }));
        turns::pause();
    }
    let has_several = run::with(|run| {
        run.threads.reach(Stage::Retiring);
        run.threads.has_several()
    });
    if has_several {
        turns::pause();
    }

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
    });
    end(unfinished == 0);
    run::with(|run| {
        let unchecked = run.errors.unchecked().filter(|_| unfinished == 0);
        if let Some(finding) = run.errors.panic(true).or(unchecked) {
            fail(run, finding);
        }
        if unfinished > 0 {
            run.threads.reach(Stage::Abandoned);
        }
    });
}

/// Checks the work that nobody waited for, and drops that which can never start.
fn end(performs: bool) {
    run::with(|run| run.threads.reach(Stage::Halted));
    commands::drain(Aim::Finished, performs);
    for command in run::with(|run| run.device.deferred()) {
        drop(run::with(|run| run.device.take_effect(command)));
    }
}

fn run_main(program: &Program) {
    let backend = run::with(|run| {
        run.memory.apply(Event::Unseen(run.threads.actor()));
        Checking::new(run)
    });
    let devices = Device::made_on_this_thread();
    let result = catch_unwind(AssertUnwindSafe(|| {
        let result = Device::unwrapped(backend).map_err(Into::into);
        (result.and_then(|device| program(&device))).map_err(|error| error.to_string())
    }));
    run::with(|run| run.seen.other_device = Device::made_on_this_thread() > devices + 1);
    run::with(|run| match result {
        Ok(Ok(())) => {}
        Ok(Err(error)) => match run.errors.panic(false) {
            Some(panic) => fail(run, panic),
            // Passing on the error of an injected fault is a right way to handle it.
            None if run.errors.injected() > 0 && !is_foreign(&error) => {}
            None => fail(run, Finding::Returned(error)),
        },
        Err(_) => fail(run, Finding::Panic(panics::caught())),
    });
}

fn is_foreign(error: &str) -> bool {
    matches!(Error::foreign(), Error::Misuse(text) if error.contains(&text))
}

/// The program fails. If that is over a handle of an earlier run, it is not to blame.
fn fail(run: &mut Run, finding: Finding) {
    match &finding {
        Finding::Returned(error) | Finding::Unchecked(_, error) if is_foreign(error) => {}
        Finding::Panic(panic) if is_foreign(&panic.message) => {}
        _ => return run.find(finding),
    }
    run.findings.give_up(Unfinished::ForeignHandle);
}
