//! The threads that run host functions. Each running function has one to itself.

use inflight_intercept::{Label, threads};
use inflight_model::{CommandId, ThreadId};
use std::{
    cell::Cell,
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender},
    },
};

pub(crate) type Function = Box<dyn FnOnce() + Send>;

/// A command, the program's function, and what is called when that has returned.
type Task = (Label, Function, fn(CommandId));

struct Pool {
    spare: Vec<Sender<Task>>,
    running: Vec<(ThreadId, Label)>,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool {
        spare: Vec::new(),
        running: Vec::new(),
    });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    static RUNNING: Cell<Option<CommandId>> = const { Cell::new(None) };
}

/// The host function that this thread is running.
pub(crate) fn running_here() -> Option<CommandId> {
    RUNNING.get()
}

/// The host function that `thread` is running.
pub(crate) fn running_on(thread: ThreadId) -> Option<Label> {
    let pool = pool();
    let found = pool.running.iter().find(|it| it.0 == thread);
    found.map(|it| it.1.clone())
}

/// Runs `function` on a thread that has nothing else to do, and then `returned`.
pub(crate) fn start(command: Label, function: Function, returned: fn(CommandId)) {
    let mut task = (command, function, returned);
    if let Some(thread) = pool().spare.pop() {
        // A thread never drops its receiver.
        return drop(thread.send(task));
    }
    threads::spawn("inflight-host", || {
        let (thread, (sender, receiver)) = (threads::current(), mpsc::channel());
        loop {
            let (command, function, returned) = task;
            let id = command.position;
            pool().running.push((thread, command));
            RUNNING.set(Some(id));
            threads::run_for_program(function);
            RUNNING.set(None);
            pool().running.retain(|it| it.0 != thread);
            // The next function of its queue then finds this thread awake.
            pool().spare.push(sender.clone());
            returned(id);
            let Ok(next) = receiver.recv() else { return };
            task = next;
        }
    });
}
