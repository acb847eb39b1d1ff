//! What every entry point does around its body, and the ways in which it can refuse.

use inflight_intercept::{BadHandle, Handle, NullPointer, Out, Table};
use inflight_level_zero_sys::*;
use inflight_model::{Api, Nanos};
use inflight_simulator::{Answer, Awaited, BadAddress, Call, enter};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

/// Why a call does not answer success.
pub(crate) enum Refusal {
    /// An answer that a correct program may get, or one that has been reported already.
    Answer(ze_result_t),
    /// The program broke a rule of the API. The text follows the entry point's name in a sentence.
    Misuse(ze_result_t, String),
    /// What is named here is not simulated.
    Lacks(String),
}

impl From<BadAddress> for Refusal {
    fn from(_: BadAddress) -> Self {
        Self::Answer(ZE_RESULT_ERROR_INVALID_ARGUMENT)
    }
}

impl From<NullPointer> for Refusal {
    fn from(_: NullPointer) -> Self {
        Self::Misuse(
            ZE_RESULT_ERROR_INVALID_NULL_POINTER,
            "was given a null pointer".into(),
        )
    }
}

impl From<BadHandle> for Refusal {
    fn from(handle: BadHandle) -> Self {
        match handle {
            BadHandle::Null(noun) => Self::Misuse(
                ZE_RESULT_ERROR_INVALID_NULL_HANDLE,
                format!("was given a null {noun}"),
            ),
            BadHandle::Stale(noun) => Self::Misuse(
                ZE_RESULT_ERROR_INVALID_ARGUMENT,
                format!("used a destroyed or unknown {noun}"),
            ),
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why this thread's last refused call was refused.
pub(crate) fn last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|text| text.borrow().as_ptr());
    text.unwrap_or(c"".as_ptr())
}

/// Runs the body of the entry point `name`.
#[inline]
pub(crate) fn entry(name: &'static str, body: impl FnOnce(&Call) -> Outcome) -> ze_result_t {
    enter(Api::LevelZero, name, ZE_RESULT_ERROR_UNKNOWN, |call| {
        let outcome = if call.is_in_forked_child() {
            Err(Refusal::Lacks(
                "Level Zero in a child that was forked after its use".into(),
            ))
        } else {
            let outside = !call.is_in_host_function();
            let what = "was called from a host function";
            require(outside, ZE_RESULT_ERROR_NOT_AVAILABLE, what).and_then(|()| body(call))
        };
        outcome.map_or_else(
            |refusal| refuse(call, name, refusal),
            |()| ZE_RESULT_SUCCESS,
        )
    })
}

fn refuse(call: &Call, name: &str, refusal: Refusal) -> ze_result_t {
    let (result, text) = match refusal {
        Refusal::Answer(result) => return result,
        // The commands of a lost device never complete, and that is not the program's doing.
        Refusal::Misuse(ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE, _) if call.is_lost() => {
            return ZE_RESULT_ERROR_DEVICE_LOST;
        }
        Refusal::Misuse(result, what) => {
            call.misuse(&what);
            (result, format!("{name} {what}"))
        }
        Refusal::Lacks(what) => {
            call.unsupported(&what);
            (
                ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
                format!("not simulated: {what}"),
            )
        }
    };
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(text).unwrap_or_default()));
    result
}

/// Reports misuse unless `holds`.
#[inline]
pub(crate) fn require(holds: bool, result: ze_result_t, otherwise: &str) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(Refusal::Misuse(result, otherwise.into()))
    }
}

/// A pointer argument that must not be null.
#[inline]
pub(crate) fn given<T>(pointer: Option<T>) -> Outcome<T> {
    Ok(pointer.ok_or(NullPointer)?)
}

/// Writes a result.
pub(crate) fn put<T>(out: Out<T>, value: T) -> Outcome {
    Ok(out.set(value)?)
}

/// Adds an object, and gives the program its handle.
pub(crate) fn create<T>(table: &mut Table<T>, out: Out<Handle<T>>, object: T) -> Outcome {
    out.check()?;
    put(out, table.add(object))
}

/// Checks a description's flags. Its chain of extensions could change its meaning, so it is empty.
pub(crate) fn check_description(extensions: *const c_void, flags: u32, defined: u32) -> Outcome {
    if !extensions.is_null() {
        return Err(Refusal::Lacks(
            "an extension in a description's pNext".into(),
        ));
    }
    let what = "was given a flag that this version of the API does not define";
    require(
        flags & !defined == 0,
        ZE_RESULT_ERROR_INVALID_ENUMERATION,
        what,
    )
}

/// An array argument.
///
/// # Safety
///
/// `start` is null, or points to `count` values that outlive the result.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> Outcome<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    given((!start.is_null()).then_some(()))?;
    // SAFETY: the caller's terms.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// Answers a counting query about something that there is exactly one of, by giving back the place
/// for it if the program asked for more than the count.
pub(crate) fn one_of<T>(count: Option<&mut u32>, first: Option<T>) -> Outcome<Option<T>> {
    let room = std::mem::replace(given(count)?, 1);
    Ok(first.filter(|_| room > 0))
}

/// A synchronisation with Level Zero's timeout: zero asks, and the largest never ends.
pub(crate) fn synchronize(call: &Call, awaited: Awaited<'_>, timeout: u64) -> Outcome {
    let answer = match timeout {
        0 => call.query(awaited),
        u64::MAX => call.wait(awaited, None),
        nanos => call.wait(awaited, Some(Nanos(nanos))),
    };
    match answer {
        Answer::Done => Ok(()),
        Answer::NotYet => Err(Refusal::Answer(ZE_RESULT_NOT_READY)),
        Answer::Lost => Err(Refusal::Answer(ZE_RESULT_ERROR_DEVICE_LOST)),
    }
}
