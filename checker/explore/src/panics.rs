//! Catches the message and place of a panic under `explore`, so that the report tells it once.

use crate::{findings::Panic, run};
use shuttle_engine::{
    Config, Runner,
    scheduler::{Schedule, Scheduler, Task, TaskId},
};
use std::{
    cell::{Cell, RefCell},
    panic::{self, PanicHookInfo},
    sync::{Arc, Once},
};

/// What the hook does on a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Forward,
    Keep,
    KeepAndPrint,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Forward) };
    static LAST: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

/// Sets how this thread's panics are treated. Those of other threads are untouched.
pub(crate) fn watch(mode: Mode) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // Shuttle's hook announces every panic of the process, so it keeps only its own tests'.
        let original = Arc::new(panic::take_hook());
        let beneath_shuttle = original.clone();
        panic::set_hook(Box::new(move |info| beneath_shuttle(info)));
        Runner::new(OneRun(Some(Schedule::new(0))), Config::new()).run(|| ());
        let shuttle = panic::take_hook();
        panic::set_hook(Box::new(move |info| match MODE.get() {
            Mode::Forward if shuttle_engine::current::try_get_current_task().is_some() => {
                shuttle(info)
            }
            Mode::Forward => original(info),
            mode => {
                let aborts = info.payload_as_str() == Some("panic in a destructor during cleanup");
                if mode == Mode::KeepAndPrint || aborts {
                    original(info);
                }
                keep(info);
            }
        }));
    });
    MODE.set(mode);
}

fn keep(info: &PanicHookInfo<'_>) {
    LAST.set(Some(Panic {
        message: info.payload_as_str().unwrap_or("no message").into(),
        site: info.location().map(ToString::to_string).unwrap_or_default(),
        before: run::try_with(|run| run.log.next_row()),
    }));
}

/// The latest panic of this thread that has not been taken.
pub(crate) fn take() -> Option<Panic> {
    LAST.take()
}

/// As [`take`], where a panic is known to have been caught.
pub(crate) fn caught() -> Panic {
    take().unwrap_or_else(|| Panic {
        message: "its message was not seen".into(),
        site: String::new(),
        before: None,
    })
}

/// Makes one empty run, which is how shuttle is made to install its hook.
struct OneRun(Option<Schedule>);

impl Scheduler for OneRun {
    fn new_execution(&mut self) -> Option<Schedule> {
        self.0.take()
    }

    fn next_task(&mut self, tasks: &[&Task], _: Option<TaskId>, _: bool) -> Option<TaskId> {
        tasks.first().map(|task| task.id())
    }

    fn next_u64(&mut self) -> u64 {
        0
    }
}
