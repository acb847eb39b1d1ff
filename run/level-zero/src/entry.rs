//! What every entry point does around its body, and the ways in which it can refuse.

use crate::adapter;
use inflight_intercept::{BadHandle, Handle, In, NullPointer, Out, Table};
use inflight_level_zero_sys::*;
use inflight_model::Api;
use inflight_simulator::{Address, Answer, Awaited, BadAddress, Call, enter};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::time::{Duration, Instant};

/// A timeout of this many nanoseconds, which is over two years, never ends.
const FOR_EVER: u64 = 1 << 56;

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

/// Reports misuse unless `holds`, for a call that Intel's driver carries out all the same.
#[inline]
pub(crate) fn expect(call: &Call, holds: bool, otherwise: &str) {
    // A program cannot help what its SYCL adapter does, or that a lost device finishes nothing.
    if !holds && !call.is_lost() && !adapter::is_caller(call) {
        call.misuse(otherwise);
    }
}

pub(crate) fn check_not_lost(call: &Call) -> Outcome {
    let lost = Refusal::Answer(ZE_RESULT_ERROR_DEVICE_LOST);
    if call.is_lost() { Err(lost) } else { Ok(()) }
}

/// An address that must not be null.
pub(crate) fn pointer(address: u64) -> Outcome<Address> {
    given((address != 0).then_some(Address(address)))
}

/// The structures in a `pNext` chain, with the type of each.
pub(crate) fn chain(
    first: *const c_void,
) -> impl Iterator<Item = (ze_structure_type_t, *mut c_void)> {
    // SAFETY: this is only given the program's chains, whose links all begin as this type does.
    let link = |at: *const c_void| Some((unsafe { at.cast::<ze_base_desc_t>().as_ref() }?, at));
    std::iter::successors(link(first), move |(head, _)| link(head.pNext))
        .map(|(head, at)| (head.stype, at.cast_mut()))
}

/// Refuses any extension of a description but the `known` ones, since it could change the meaning.
pub(crate) fn check_extensions(first: *const c_void, known: &[ze_structure_type_t]) -> Outcome {
    match chain(first).find(|(stype, _)| !known.contains(stype)) {
        Some((stype, _)) => Err(Refusal::Lacks(format!(
            "the extension with structure type {stype:#x}"
        ))),
        None => Ok(()),
    }
}

pub(crate) fn check_flags(flags: u32, defined: u32) -> Outcome {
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

/// Answers a counting query about `total` items, and returns how many the program has room for.
pub(crate) fn room<T>(count: Option<&mut u32>, items: &In<T>, total: usize) -> Outcome<usize> {
    let count = given(count)?;
    let is_counting = *count == 0 || items.is_null();
    *count = if is_counting {
        total as u32
    } else {
        (total as u32).min(*count)
    };
    Ok(if is_counting { 0 } else { *count as usize })
}

/// Answers a counting query by listing `all`.
pub(crate) fn list<T: Copy>(count: Option<&mut u32>, into: In<T>, all: &[T]) -> Outcome {
    (0..room(count, &into, all.len())?).try_for_each(|at| put(into.as_output().at(at), all[at]))
}

/// Answers a query for a string. `size` holds the room, and gets the size with the terminator.
pub(crate) fn put_text(size: Option<&mut usize>, into: Out<u8>, text: &str) -> Outcome {
    let size = given(size)?;
    into.set_text(text, *size);
    *size = text.len() + 1;
    Ok(())
}

/// A string in an array of a structure.
pub(crate) fn fixed_text<const N: usize>(text: &str) -> [c_char; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char))
}

/// A structure of properties, with the two fields that belong to the program taken from `$old`.
macro_rules! described {
    ($old:expr, $type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        #[allow(clippy::needless_update)]
        let described = $type { stype: $old.stype, pNext: $old.pNext, $($field: $value,)* ..Default::default() };
        described
    }};
}
pub(crate) use described;

/// A synchronisation with Level Zero's timeout: zero asks, and the largest never ends.
pub(crate) fn synchronize(call: &Call, awaited: Awaited<'_>, timeout: u64) -> Outcome {
    let answer = match timeout {
        0 if !call.knows(awaited) && adapter::refuses_poll(call) => Answer::NotYet,
        0 => call.query(awaited),
        // Programs also pass slightly less than the largest.
        FOR_EVER.. => call.wait(awaited, None),
        nanos => wait_for(call, awaited, Duration::from_nanos(nanos)),
    };
    if answer != Answer::NotYet {
        inflight_simulator::kernel::print_output();
    }
    match answer {
        Answer::Done => Ok(()),
        Answer::NotYet => Err(Refusal::Answer(ZE_RESULT_NOT_READY)),
        Answer::Lost => Err(Refusal::Answer(ZE_RESULT_ERROR_DEVICE_LOST)),
    }
}

/// A timed wait. A sleeping thread wakes late, so this one spins through the end of its timeout.
fn wait_for(call: &Call, awaited: Awaited<'_>, timeout: Duration) -> Answer {
    let began = Instant::now();
    let spun = (timeout / 10).min(Duration::from_micros(500));
    let answer = call.wait(awaited, Some((timeout - spun).into()));
    while answer == Answer::NotYet && began.elapsed() < timeout {
        std::hint::spin_loop();
    }
    answer
}
