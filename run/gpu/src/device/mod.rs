//! Inflight's own use of the GPU: patching kernels, and reading what they record.

pub mod driver;
mod kernels;
mod recorder;
pub mod sanitizer;

pub use kernels::{Kernel, Kernels, ModuleChange, Patch};
pub use recorder::{NOT_MEASURED, Recorder, Slots};

/// A call of Inflight's own that failed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{name} returned {code}")]
pub struct Failure {
    pub name: &'static str,
    pub code: i32,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Declares functions of a library that return 0 for success, and `load`, which finds them.
///
/// One that takes only numbers, references and handles is safe to call: each handle comes from the
/// driver, in a call that is still running or for an object whose end this library is told of.
macro_rules! functions {
    ($($(#[$doc:meta])* [$($unsafe:tt)?] $name:ident = $symbol:literal($($argument:ident: $type:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($type),*) -> i32,)*
        }

        static FUNCTIONS: std::sync::OnceLock<Functions> = std::sync::OnceLock::new();

        /// Opens the library for good.
        pub fn load(path: &std::ffi::OsStr) -> std::result::Result<(), libloading::Error> {
            // SAFETY: the library is NVIDIA's and is never closed, and the types are its header's.
            let functions = unsafe {
                let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                Functions { $($name: *library.get($symbol)?,)* }
            };
            FUNCTIONS.get_or_init(|| functions);
            Ok(())
        }

        $($(#[$doc])*
        #[allow(clippy::too_many_arguments)]
        pub $($unsafe)? fn $name($($argument: $type),*) -> $crate::device::Result {
            // SAFETY: see the macro, or the function's own promise.
            match FUNCTIONS.get().map_or(-1, |all| unsafe { (all.$name)($($argument),*) }) {
                0 => Ok(()),
                code => Err($crate::device::Failure { name: $symbol, code }),
            }
        })*
    };
}
use functions;

/// What `call` puts in its output.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}
