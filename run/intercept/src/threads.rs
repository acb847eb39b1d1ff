//! The threads of the process.

use crate::channel;
use inflight_model::ThreadId;
use std::{fs, mem::zeroed, ops::Range, thread};

/// As large as a C program's threads expect.
const STACK_BYTES: usize = 8 << 20;
/// What starts the name of each thread that [`spawn`] starts.
const OUR_PREFIX: &str = "inflight-";

/// This thread, by the kernel's number for it. It is a system call, and safe in a signal handler.
pub fn current() -> ThreadId {
    // SAFETY: the call takes no argument and cannot fail.
    ThreadId(unsafe { libc::gettid() } as u32)
}

/// Starts a thread that the library cannot do without. Its name must start with `inflight-`.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    let builder = thread::Builder::new().name(name.into());
    if builder.stack_size(STACK_BYTES).spawn(body).is_err() {
        channel::end_exhausted();
    }
}

/// Whether the program has a thread besides this one. This reads `/proc`, so it is slow.
pub fn others_exist() -> bool {
    let this = current().0.to_string();
    let tasks = fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    tasks.filter(|task| task.file_name() != *this).any(|task| {
        fs::read_to_string(task.path().join("comm")).is_ok_and(|name| !name.starts_with(OUR_PREFIX))
    })
}

/// Whether every thread but `known` sleeps, with no time limit, on something that only a thread of
/// this process can wake. A thread that sleeps on a lock in `our_lock` is about to make a call.
///
/// Where the kernel does not say, the answer is no.
pub fn others_sleep_for_ever(known: &[ThreadId], our_lock: Range<usize>) -> bool {
    // Two equal looks, with no thread switched in between, show one instant.
    let look = || sleepers(known, &our_lock);
    !has_timer() && look().is_some_and(|first| Some(first) == look())
}

/// Whether a timer will run a signal handler, which may do what a thread would.
fn has_timer() -> bool {
    // SAFETY: all zeros is valid for both outputs, and the calls only fill them.
    let has_alarm = unsafe {
        let (mut timer, mut action): (libc::itimerval, libc::sigaction) = (zeroed(), zeroed());
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, &raw mut timer);
        libc::sigaction(libc::SIGALRM, std::ptr::null(), &mut action);
        (timer.it_value.tv_sec, timer.it_value.tv_usec) != (0, 0)
            && action.sa_sigaction != libc::SIG_DFL
    };
    has_alarm || fs::read("/proc/self/timers").is_ok_and(|timers| !timers.is_empty())
}

/// Each other thread's counts of context switches, or `None` if one may wake by itself.
fn sleepers(known: &[ThreadId], our_lock: &Range<usize>) -> Option<Vec<(ThreadId, String)>> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let mut sleepers = Vec::new();
    for task in fs::read_dir("/proc/self/task").ok()? {
        let task = task.ok()?;
        let tid = ThreadId(task.file_name().to_str()?.parse().ok()?);
        if known.contains(&tid) {
            continue;
        }
        let word = untimed_futex(&fs::read_to_string(task.path().join("syscall")).ok()?)?;
        if our_lock.contains(&word) || !is_private(&maps, word) {
            return None;
        }
        let status = fs::read_to_string(task.path().join("status")).ok()?;
        let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
        sleepers.push((tid, switches.collect()));
    }
    Some(sleepers)
}

fn hex(text: &str) -> Option<usize> {
    usize::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// The word that a thread waits on, if its `syscall` file shows a futex wait with no timeout.
fn untimed_futex(syscall: &str) -> Option<usize> {
    let [number, word, operation, _, timeout, ..] = syscall.split(' ').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let operation = hex(operation)? as libc::c_int & libc::FUTEX_CMD_MASK;
    let waits = number.parse() == Ok(libc::SYS_futex)
        && [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&operation);
    (waits && hex(timeout)? == 0).then_some(hex(word)?)
}

fn is_private(maps: &str, address: usize) -> bool {
    maps.lines().any(|line| {
        let holds = || {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            Some((hex(start)?..hex(end)?).contains(&address) && rest.get(3..4)? == "p")
        };
        holds() == Some(true)
    })
}
