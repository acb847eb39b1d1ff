//! The signal handlers behind [`Guards`](crate::memory::Guards) and freed pinned memory.
//!
//! These signals are raised by the program's own access to pinned memory, so they never interrupt
//! the allocator or the device, and a handler may use both.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

pub(crate) use processor::CAN_STEP;

use crate::{Address, device::Locked, memory::watched};
use libc::{SIGSEGV, SIGTRAP, c_int, c_void, siginfo_t};
use processor::{ON_STACK, is_write, set_stepping, with_room};
use std::{
    cell::Cell,
    mem::zeroed,
    ptr,
    sync::atomic::{AtomicPtr, Ordering},
};

/// The handlers that ours replaced, which get every signal that is not ours.
static REPLACED: [AtomicPtr<libc::sigaction>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

thread_local! {
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
    static IS_PASSING_ON: Cell<bool> = const { Cell::new(false) };
}

fn replaced(signal: c_int) -> &'static AtomicPtr<libc::sigaction> {
    &REPLACED[usize::from(signal == SIGTRAP)]
}

/// Puts our handlers in front, again if the program has installed its own since.
pub(crate) fn install() {
    for signal in [SIGSEGV, SIGTRAP] {
        // SAFETY: all zeros is a valid action, and `handle` has the signature for `SA_SIGINFO`.
        unsafe {
            let (mut current, mut ours): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
            ours.sa_sigaction = (handle as *const ()).addr();
            libc::sigaction(signal, ptr::null(), &mut current);
            // A handler for a stack's overflow can only be reached on the alternate stack.
            ours.sa_flags = libc::SA_SIGINFO | (current.sa_flags & ON_STACK);
            if current.sa_sigaction != ours.sa_sigaction {
                replaced(signal).store(Box::into_raw(Box::new(current)), Ordering::Release);
                libc::sigaction(signal, &ours, ptr::null_mut());
            }
        }
    }
}

/// What became of a fault that a guard caused.
pub(crate) enum Resume {
    /// The instruction can run again.
    Freely,
    /// It can, but the guard must close behind it.
    ForOneStep,
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    const SEGV_ACCERR: c_int = 2;
    // SAFETY: the kernel passes a valid `info` and `context`, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        let mut is_ours = false;
        if signal == SIGTRAP {
            if IS_STEPPING.replace(false) {
                set_stepping(context, false);
                with_room(context, &mut || {
                    is_ours = Locked::existing()
                        .map(|mut device| device.guards.close())
                        .is_some();
                });
            }
        } else if (*info).si_code == SEGV_ACCERR
            && let address = Address((*info).si_addr().addr() as u64)
            && watched::touches(&(address..address.offset(1)))
        {
            with_room(context, &mut || {
                let resume = Locked::existing()
                    .and_then(|mut device| device.host_faulted(address, is_write(context)));
                if let Some(Resume::ForOneStep) = resume {
                    IS_STEPPING.set(true);
                    set_stepping(context, true);
                }
                is_ours = resume.is_some();
            });
        }
        *libc::__errno_location() = errno;
        if !is_ours {
            pass_on(signal, info, context);
        }
    }
}

/// # Safety
///
/// The arguments must be those of a running handler.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    // SAFETY: `install` stored the action, which is never freed, before it set our handler. A
    // handler without `SA_SIGINFO` ignores the further arguments.
    unsafe {
        let handler = (*replaced(signal).load(Ordering::Acquire)).sa_sigaction;
        // The program's handler may pass the signal back to ours.
        if [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) || IS_PASSING_ON.replace(true) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else {
            std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            IS_PASSING_ON.set(false);
        }
    }
}
