//! The analysis on traces from an H100 and on made-up steps, and the reader of machine code.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

mod cubin;
mod recorded;
mod steps;

use inflight_gpu::Analysis;

/// An analysis whose findings are not printed.
#[allow(unsafe_code)]
fn analysis() -> Analysis {
    static SILENCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the tests read the environment only through the standard library, which locks it.
    SILENCE.call_once(|| unsafe {
        std::env::set_var(inflight_intercept::channel::CHANNEL_VARIABLE, "/dev/null");
    });
    Analysis::for_replay()
}
