//! Any text is read or refused at one of its lines, and any kernel that is read runs without a panic.
#![no_main]

mod launch;

use inflight_kernels::{Location, ptx::Module};

libfuzzer_sys::fuzz_target!(|source: &str| {
    let module = match Module::parse(source) {
        Ok(module) => module,
        Err(error) => {
            let mut lines = (1..).zip(source.split('\n'));
            assert!(lines.any(|(line, _)| error.at == Location::Line(line)));
            return;
        }
    };
    let kernels = module
        .kernel_names()
        .filter_map(|name| module.kernel(name).ok());
    launch::run_all(source.as_bytes(), module.variables(), kernels);
});
