//! What every entry point does before and after its own work.

use crate::{
    error::{Error, Result},
    kernel,
};
use inflight_model::Api;
use inflight_simulator::{Answer, Awaited, Call, Ticket};
use std::{
    ffi::{CStr, c_char, c_int},
    ops::Deref,
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

pub static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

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
        unsafe extern "C" fn $name($($parameter: $type),*) -> std::ffi::c_int {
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
) -> c_int {
    let result = inflight_simulator::enter(Api::Cuda, name, Err(Error::Unknown), |call| {
        admit(call, when)?;
        body(&Cx {
            call,
            is_per_thread,
        })
    });
    result.map_or_else(|error| error as c_int, |()| 0)
}

fn admit(call: &Call, when: When) -> Result {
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

/// Fails with `CUDA_ERROR_INVALID_VALUE` unless `holds`.
pub fn require(holds: bool) -> Result {
    holds.then_some(()).ok_or(Error::InvalidValue)
}

/// A parameter through which the program takes a result: null, or valid for the write.
#[repr(transparent)]
pub struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    /// Fails if the program gave null.
    pub fn check(&self) -> Result {
        require(self.0.is_some())
    }

    pub fn set(&self, value: T) -> Result {
        self.set_if_wanted(value);
        self.check()
    }

    pub fn set_if_wanted(&self, value: T) {
        // SAFETY: only the program makes an `Out`, and `cuda.h` obliges it to give a valid one.
        self.0.inspect(|out| unsafe { out.write_unaligned(value) });
    }

    /// The same output, where the header says that it has another type.
    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.map(NonNull::cast))
    }

    /// The output `count` elements further on, where the header says that this is an array.
    pub fn at(&self, count: usize) -> Self {
        Self(
            self.0
                .and_then(|out| NonNull::new(out.as_ptr().wrapping_add(count))),
        )
    }
}

impl Out<u8> {
    /// Writes as much of `text` as fits in `room` bytes with its terminator, and says how much.
    pub fn set_text(&self, text: &str, room: usize) -> usize {
        let bytes = text
            .bytes()
            .take(room.saturating_sub(1))
            .chain([0])
            .take(room);
        bytes
            .enumerate()
            .map(|(at, byte)| self.at(at).set_if_wanted(byte))
            .count()
    }
}

/// A parameter that points to the program's values: null, or valid for the read.
#[repr(transparent)]
pub struct In<T>(Option<NonNull<T>>);

impl<T> In<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// The same input, where the header says that it has another type.
    pub fn cast<U>(&self) -> In<U> {
        In(self.0.map(NonNull::cast))
    }

    /// The same values, where the header says that they are outputs too.
    pub fn as_output(&self) -> Out<T> {
        Out(self.0)
    }

    /// The element at `index`, where the header says that there is one.
    pub fn get(&self, index: usize) -> Result<T> {
        let start = self.0.ok_or(Error::InvalidValue)?;
        // SAFETY: only the program makes an `In`, and `cuda.h` obliges it to give a valid one.
        Ok(unsafe { start.add(index).read_unaligned() })
    }
}

impl In<u8> {
    /// The first `len` bytes, where the header says that there are so many.
    pub fn bytes(&self, len: usize) -> Result<&[u8]> {
        let start = self.0.ok_or(Error::InvalidValue)?;
        // SAFETY: as in `get`.
        Ok(unsafe { std::slice::from_raw_parts(start.as_ptr(), len) })
    }

    /// The bytes before the first zero, where the header says that this is a string.
    pub fn text(&self) -> Result<&CStr> {
        let start = self.0.ok_or(Error::InvalidValue)?;
        // SAFETY: as in `get`.
        Ok(unsafe { CStr::from_ptr(start.as_ptr().cast::<c_char>()) })
    }
}
