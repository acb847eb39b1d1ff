//! Gives a verdict on a program that blocks the real thread under it, or starts others.

use crate::log::Identity;
use std::{
    fs,
    panic::resume_unwind,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

const TICK: Duration = Duration::from_millis(50);

/// What a search shares with other real threads.
#[derive(Default)]
pub(crate) struct Shared {
    pub runs: AtomicU64,
    /// Set whenever the program does something.
    pub is_alive: AtomicBool,
    /// Whether other threads of the program wait for a turn.
    pub has_company: AtomicBool,
    /// Whether the device was used where the search cannot follow.
    pub has_escaped: AtomicBool,
    /// How many watched threads there are. Each but the newest waits for the next.
    watched: AtomicU32,
    /// How many of the checking devices still have a handle.
    pub devices: AtomicU32,
    /// The latest access or command that was held to settle a suspect.
    pub held: Mutex<Option<Identity>>,
}

/// How long a program may make no call.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// While it sleeps in the kernel, as on a lock of `std`.
    pub asleep: Duration,
    /// While its other threads wait for a turn, as they do if it spins on an atomic of `std`.
    pub in_company: Duration,
    pub alone: Duration,
}

/// Runs `body` on a new thread. If the program is silent for too long, the thread is left behind
/// and the error is that time.
pub(crate) fn watch<T: Send + 'static>(
    shared: &Shared,
    patience: Patience,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Duration> {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    let ((sender, receiver), task) = (mpsc::channel(), Arc::new(OnceLock::new()));
    let (name, own_task) = (
        format!("explore-{}", THREADS.fetch_add(1, Relaxed) % 1_000_000),
        task.clone(),
    );
    let thread = std::thread::Builder::new().name(name).spawn(move || {
        own_task.get_or_init(this_task);
        _ = sender.send(body());
    });
    let thread = thread.expect("a thread can be started");
    let depth = shared.watched.fetch_add(1, Relaxed) + 1;
    let is_alive = || shared.watched.load(Relaxed) > depth || shared.is_alive.swap(false, Relaxed);
    let (mut silent, mut asleep) = (Duration::ZERO, Duration::ZERO);
    let result = loop {
        match receiver.recv_timeout(TICK) {
            Ok(result) => break Ok(result),
            Err(RecvTimeoutError::Timeout) if is_alive() => (silent, asleep) = Default::default(),
            Err(RecvTimeoutError::Timeout) => {
                silent += TICK;
                asleep += TICK * task.get().is_some_and(|task| is_asleep(task)).into();
                let is_in_the_way =
                    shared.has_company.load(Relaxed) && silent >= patience.in_company;
                if asleep >= patience.asleep || is_in_the_way || silent >= patience.alone {
                    break Err(silent);
                }
            }
            Err(RecvTimeoutError::Disconnected) => {
                resume_unwind(thread.join().expect_err("it ended without a result"))
            }
        }
    };
    shared.watched.fetch_sub(1, Relaxed);
    result
}

/// This thread's folder in Linux's `/proc`. Elsewhere no file is there, and only time limits apply.
fn this_task() -> PathBuf {
    fs::canonicalize("/proc/thread-self").unwrap_or_default()
}

fn is_asleep(task: &Path) -> bool {
    let stat = fs::read_to_string(task.join("stat")).unwrap_or_default();
    (stat.rsplit_once(") ")).is_some_and(|(_, fields)| fields.starts_with('S'))
}

/// Whether a thread of `std` that this one started is alive. It has inherited this one's name.
pub(crate) fn has_child() -> bool {
    let name = |task: PathBuf| fs::read(task.join("comm")).ok();
    let (own, tasks) = (name(this_task()), fs::read_dir("/proc/self/task"));
    let names = tasks
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| name(it.path()));
    own.is_some() && names.filter(|name| *name == own).count() > 1
}

/// Whether a thread of `std` has a handle of the device, as opposed to a static or a leak.
pub(crate) fn has_stray_handle(shared: &Shared) -> bool {
    // A thread with a name of its own shows only when it uses or drops the handle.
    for _ in 0..20 {
        if shared.devices.load(Relaxed) == 0 {
            break;
        } else if shared.has_escaped.load(Relaxed) || has_child() {
            return true;
        }
        shared.is_alive.store(true, Relaxed);
        std::thread::sleep(TICK);
    }
    shared.has_escaped.load(Relaxed)
}
