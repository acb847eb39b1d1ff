//! What a handler can do on x86-64. Each `context` must be that of the running handler.

use libc::{REG_EFL, REG_ERR, REG_RSP, c_int, c_void, ucontext_t};
use std::{arch::naked_asm, mem::zeroed, ptr};

/// Whether one instruction can be let through a guard.
pub const CAN_STEP: bool = true;
/// The flag for the alternate stack, if a handler may start there.
pub const ON_STACK: c_int = libc::SA_ONSTACK;

const TRAP_FLAG: i64 = 1 << 8;
const FAULT_WAS_WRITE: i64 = 1 << 1;
/// A function may use so many bytes below its stack pointer.
const RED_ZONE: usize = 128;

unsafe fn register(context: *mut c_void, name: c_int) -> *mut i64 {
    // SAFETY: the caller passes a handler's context.
    unsafe { &raw mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs[name as usize] }
}

pub unsafe fn is_write(context: *mut c_void) -> Option<bool> {
    // SAFETY: the caller passes a handler's context.
    Some(unsafe { *register(context, REG_ERR) } & FAULT_WAS_WRITE != 0)
}

pub unsafe fn set_stepping(context: *mut c_void, on: bool) {
    // SAFETY: the caller passes a handler's context.
    let flags = unsafe { &mut *register(context, REG_EFL) };
    *flags = if on {
        *flags | TRAP_FLAG
    } else {
        *flags & !TRAP_FLAG
    };
}

/// Runs `body` on the stack that was interrupted. An alternate one is too small for a finding.
pub unsafe fn with_room(context: *mut c_void, mut body: &mut dyn FnMut()) {
    extern "C" fn run(body: &mut &mut dyn FnMut()) {
        body();
    }
    // SAFETY: the caller passes a handler's context. Nothing lives below the red zone of a stack
    // that the handler is not on. Signals are blocked, since one would take the alternate stack to
    // be free.
    unsafe {
        let alternate = (*context.cast::<ucontext_t>()).uc_stack;
        let is_alternate = |at: usize| at.wrapping_sub(alternate.ss_sp.addr()) < alternate.ss_size;
        let interrupted = *register(context, REG_RSP) as usize;
        if !is_alternate(context.addr()) || is_alternate(interrupted) {
            return body();
        }
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        call_on(&mut body, run, (interrupted - RED_ZONE) & !15);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}

/// Calls `run(body)` with the stack pointer at `top`, in a frame that the unwinder can cross.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    body: &mut &mut dyn FnMut(),
    run: extern "C" fn(&mut &mut dyn FnMut()),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
