//! The part of oneAPI Level Zero that Inflight's backend calls and its simulated driver answers.
//!
//! The declarations are bindgen's output for Intel's `ze_api.h`, which is under the MIT licence in
//! `LICENSE-LEVEL-ZERO`. `regenerate.sh` writes them again. Nothing is linked: [`Loader`] opens the
//! library at run time, and each of its fields says whether that library has the function.

/// Pairs each result with its name.
macro_rules! names {
    ($($name:ident)*) => {
        pub(crate) const NAMES: &[(crate::ze_result_t, &str)] = &[$((crate::$name, stringify!($name))),*];
    };
}

#[allow(missing_docs, unsafe_code, nonstandard_style)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod results;

pub use bindings::*;

/// The file name of Level Zero's loader.
pub const LOADER_NAME: &str = if cfg!(windows) {
    "ze_loader.dll"
} else {
    "libze_loader.so.1"
};

/// The name that the header gives to a result.
pub fn result_name(result: ze_result_t) -> Option<&'static str> {
    let entry = results::NAMES.iter().find(|(code, _)| *code == result);
    entry.map(|(_, name)| *name)
}
