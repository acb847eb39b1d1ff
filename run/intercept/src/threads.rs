//! The threads of the process.

use crate::{Address, channel};
use inflight_model::ThreadId;
use procfs::process::{MMPermissions, Process, Syscall};
use std::{
    fs,
    mem::zeroed,
    ops::Range,
    os::unix::fs::MetadataExt,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

/// As large as a C program's threads expect.
const STACK_BYTES: usize = 8 << 20;

/// How many threads [`spawn`] has started that have not ended.
static OURS: AtomicU64 = AtomicU64::new(0);

/// This thread, by the kernel's number for it. It is a system call, and safe in a signal handler.
pub fn current() -> ThreadId {
    // SAFETY: the call takes no argument and cannot fail.
    ThreadId(unsafe { libc::gettid() } as u32)
}

/// Starts a thread that the library cannot do without.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) {
    let builder = thread::Builder::new().name(name.into());
    OURS.fetch_add(1, Relaxed);
    let counted = || {
        body();
        OURS.fetch_sub(1, Relaxed);
    };
    if builder.stack_size(STACK_BYTES).spawn(counted).is_err() {
        channel::end_exhausted();
    }
}

/// Whether `address` is in a frame of this thread.
pub(crate) fn is_on_this_stack(address: Address) -> bool {
    let (mut bottom, mut size) = (std::ptr::null_mut(), 0);
    // Asking is slow on the main thread, whose stack lies above all other memory.
    if address.0 < (&raw const size).addr() as u64 {
        return false;
    }
    // SAFETY: the attributes are used, and destroyed, only if the first call has filled them.
    unsafe {
        let mut attributes = zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut bottom, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    address.0 < (bottom.addr() + size) as u64
}

pub(crate) fn all_signals() -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, which the call only fills.
    unsafe {
        let mut all = zeroed();
        libc::sigfillset(&mut all);
        all
    }
}

/// As `pthread_sigmask`, but past the preloaded library. Gives the mask that this thread had.
pub(crate) fn mask_signals(how: libc::c_int, signals: &libc::sigset_t) -> libc::sigset_t {
    const KERNEL_SET_BYTES: usize = 8;
    // SAFETY: all zeros is a valid set, and both sets have at least that many bytes.
    unsafe {
        let mut before = zeroed();
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            how,
            signals,
            &raw mut before,
            KERNEL_SET_BYTES,
        );
        before
    }
}

/// Whether the program has several threads of its own. Where the kernel does not say, it has.
pub fn others_exist() -> bool {
    // A folder has two links, and one for each folder in it.
    let threads = fs::metadata("/proc/self/task").map(|tasks| tasks.nlink().checked_sub(2));
    !matches!(threads, Ok(Some(threads)) if threads <= OURS.load(Relaxed) + 1)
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

/// Each other thread's count of context switches, or `None` if one may wake by itself.
fn sleepers(known: &[ThreadId], our_lock: &Range<usize>) -> Option<Vec<(ThreadId, u64)>> {
    let process = Process::myself().ok()?;
    let maps = process.maps().ok()?;
    let is_private = |word| {
        maps.iter().any(|map| {
            (map.address.0..map.address.1).contains(&word)
                && map.perms.contains(MMPermissions::PRIVATE)
        })
    };
    let mut sleepers = Vec::new();
    for task in process.tasks().ok()? {
        let task = task.ok()?;
        let thread = ThreadId(task.tid as u32);
        if known.contains(&thread) {
            continue;
        }
        let word = untimed_futex(&task.syscall().ok()?)?;
        if our_lock.contains(&(word as usize)) || !is_private(word) {
            return None;
        }
        let status = task.status().ok()?;
        let switches = status.voluntary_ctxt_switches? + status.nonvoluntary_ctxt_switches?;
        sleepers.push((thread, switches));
    }
    Some(sleepers)
}

/// The word that a thread waits on, if it is in a futex wait with no timeout.
fn untimed_futex(syscall: &Syscall) -> Option<u64> {
    let &Syscall::Blocked {
        syscall_number: libc::SYS_futex,
        argument_registers: [word, operation, _, 0, ..],
        ..
    } = syscall
    else {
        return None;
    };
    let operation = operation as libc::c_int & libc::FUTEX_CMD_MASK;
    matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET).then_some(word)
}
