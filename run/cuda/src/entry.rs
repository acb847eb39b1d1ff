//! What every entry point does before and after its own work.

use crate::{
    error::{Error, Result},
    kernel,
};
use inflight_model::Api;
use inflight_simulator::{Answer, Awaited, Call, Ticket};
use std::{
    cell::Cell,
    ops::Deref,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The function of the CUDA runtime that this thread is in. Findings name it, and not ours.
    pub static RUNTIME_CALL: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// When an entry point may be called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// At any time.
    Always,
    /// After `cuInit`, and not from a host function.
    Initialised,
    /// As that, and it returns the error of an earlier fault.
    Healthy,
}

/// A call of the program.
pub struct Cx<'a> {
    call: &'a Call,
    /// Whether the null stream is the thread's own, as in the `_ptds` and `_ptsz` entry points.
    pub is_per_thread: bool,
}

impl Deref for Cx<'_> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}

/// Defines entry points: `When [exported names] (call, parameters) { body }`.
///
/// A body that is a block of statements succeeds if it reaches its end.
macro_rules! entries {
    ($($when:ident [$($name:ident),+] $parameters:tt $body:block)*) => {
        $($(entries!(@one $when $name $parameters $body);)+)*
    };
    (@one $when:ident $name:ident ($cx:tt $(, $parameter:ident: $type:ty)* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            use $crate::entry::{When, enter, parse_name};
            enter(const { parse_name(stringify!($name)) }, When::$when, |$cx| {
                let () = $body;
                #[allow(unreachable_code)]
                Ok(())
            })
        }
    };
}

/// The name that programs write for an exported one, and whether that is a per-thread variant.
pub const fn parse_name(symbol: &'static str) -> (&'static str, bool) {
    let bytes = symbol.as_bytes();
    let mut len = 0;
    while len < bytes.len() && bytes[len] != b'_' {
        len += 1;
    }
    let is_per_thread = matches!(bytes, [.., b'_', b'p', b't', _, _]);
    (symbol.split_at(len).0, is_per_thread)
}

#[inline]
pub fn enter(
    (name, is_per_thread): (&'static str, bool),
    when: When,
    body: impl FnOnce(&Cx<'_>) -> Result,
) -> u32 {
    let name = RUNTIME_CALL.get().unwrap_or(name);
    let result = inflight_simulator::enter(Api::Cuda, name, Err(Error::Unknown), |call| {
        validate(call, when)?;
        body(&Cx {
            call,
            is_per_thread,
        })
        .inspect_err(|error| {
            if let Error::Stale(noun) = error {
                call.misuse(format_args!(
                    "is given {noun} that was destroyed, or never created"
                ));
            }
        })
    });
    result.map_or_else(Error::code, |()| 0)
}

fn validate(call: &Call, when: When) -> Result {
    if when == When::Always {
        Ok(())
    } else if !IS_INITIALISED.load(Relaxed) || call.is_in_forked_child() {
        Err(Error::NotInitialized)
    } else if call.is_in_host_function() {
        call.misuse("is called from a host function, which must make no CUDA call");
        Err(Error::NotPermitted)
    } else if when == When::Healthy && call.is_lost() {
        Err(kernel::fault())
    } else {
        Ok(())
    }
}

impl Cx<'_> {
    /// Reports `what` as not simulated, and gives the error for that.
    pub fn refuse(&self, what: impl std::fmt::Display) -> Error {
        self.unsupported(what);
        Error::NotSupported
    }

    /// Blocks until the commands have finished. The caller must not hold the state's lock.
    pub fn finish(&self, commands: &[Ticket]) -> Result {
        let answer = self.wait(Awaited::Commands(commands), None);
        kernel::print_output();
        to_result(answer)
    }

    /// As [`finish`](Self::finish), for a wait that NVIDIA's driver makes and CUDA does not promise.
    pub fn finish_implicitly(&self, commands: &[Ticket]) -> Result {
        to_result(self.wait_implicitly(commands))
    }

    /// Asks whether the commands have finished. The caller must not hold the state's lock.
    pub fn poll(&self, commands: &[Ticket]) -> Result {
        to_result(self.query(Awaited::Commands(commands)))
    }
}

fn to_result(answer: Answer) -> Result {
    match answer {
        Answer::Done => Ok(()),
        Answer::NotYet => Err(Error::NotReady),
        Answer::Lost => Err(kernel::fault()),
    }
}
