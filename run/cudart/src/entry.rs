//! What every entry point does before and after its own work.

pub use crate::driver::{Pointer, Result, Status};
use crate::{driver::*, sys};
use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::{CString, c_int},
    sync::{Mutex, PoisonError},
};

thread_local! {
    pub(crate) static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

/// What an entry point needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// Nothing.
    Nothing,
    /// An initialised driver.
    Driver,
    /// A current context. If the thread has none, it gets the first device's primary context.
    Context,
}

/// Defines entry points: `Needs [exported names] (parameters) { body }`.
#[doc(hidden)]
#[macro_export]
macro_rules! entries {
    ($($needs:ident [$($name:ident),+] $parameters:tt $body:block)*) => {
        $($($crate::entries!(@one $needs $name $parameters $body);)+)*
    };
    (@one $needs:ident $name:ident ($($parameter:ident: $type:ty),* $(,)?) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            $crate::entry::enter(stringify!($name), $crate::entry::Needs::$needs, || {
                let () = $body;
                #[allow(unreachable_code)]
                Ok(())
            })
        }
    };
}

/// Defines entry points that make one call of the driver:
/// `Needs [exported names] (parameters) => function(its parameters);`.
///
/// The driver's parameters are the same if they are left out. Each may be given a value with `=`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward {
    ($($needs:ident $names:tt $parameters:tt => $function:ident $(($($arguments:tt)*))?;)*) => {
        $($crate::forward!(@one $needs $names $parameters $function $(($($arguments)*))?);)*
    };
    (@one $needs:ident $names:tt $parameters:tt $function:ident) => {
        $crate::forward!(@one $needs $names $parameters $function $parameters);
    };
    (@one $needs:ident $names:tt $parameters:tt $function:ident ($($name:ident: $type:ty $(= $value:expr)?),*)) => {
        $crate::entries! {
            $needs $names $parameters {
                unsafe extern "C" {
                    safe fn $function($($name: $type),*) -> $crate::entry::Status;
                }
                $($(let $name = $value;)?)*
                $function($($name),*).result()?;
            }
        }
    };
}

/// Runs the body of the entry point `symbol`.
#[inline]
pub fn enter(symbol: &'static str, needs: Needs, body: impl FnOnce() -> Result) -> u32 {
    // The suffix tells the driver whether the null stream is the thread's own.
    let mut name = Some(symbol.trim_start_matches('_'));
    inflightRuntimeCall(&mut name);
    let code = prepare(needs)
        .and_then(|()| body())
        .map_or_else(Error::get, |()| 0);
    inflightRuntimeCall(&mut name);
    if ![0, sys::cudaErrorNotReady].contains(&code) {
        LAST_ERROR.set(code);
    }
    code
}

fn prepare(needs: Needs) -> Result {
    if needs != Needs::Nothing {
        cuInit(0).result()?;
    }
    if needs == Needs::Context && get(|it| cuCtxGetCurrent(it))? == 0 {
        cuCtxSetCurrent(primary_context(0)?).result()?;
    }
    Ok(())
}

/// A device's primary context, which the runtime retains once and for good.
pub(crate) fn primary_context(device: c_int) -> Result<Pointer> {
    static RETAINED: Mutex<BTreeMap<c_int, Pointer>> = Mutex::new(BTreeMap::new());
    let mut retained = RETAINED.lock().unwrap_or_else(PoisonError::into_inner);
    // Retaining it again revives it if the program has reset it.
    let context = get(|it| cuDevicePrimaryCtxRetain(it, device))?;
    if retained.insert(device, context).is_some() {
        cuDevicePrimaryCtxRelease_v2(device).result()?;
    }
    Ok(context)
}

/// Reports `what` as not simulated, and fails.
pub fn refuse<T>(what: &str) -> Result<T> {
    let what = CString::new(what).unwrap_or_default();
    // SAFETY: the string outlives the call.
    unsafe { inflightRefuse(what.as_ptr()) }.result()?;
    Err(error(sys::cudaErrorNotSupported))
}

/// A pointer to one value that the runtime writes.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

/// Writes a result that the program must take.
pub fn put<T>(out: Out<'_, T>, value: T) -> Result {
    out.ok_or(INVALID_VALUE)?.write(value);
    Ok(())
}

/// A `cudaMemLocation`: its type, and its number among those of that type.
#[repr(C)]
pub struct Location(u32, c_int);
