//! Any text is read or refused at one of its lines, and any kernel that is read runs without a panic.
#![no_main]

use inflight_kernels::{Allocation, Clock, Geometry, Launch, Location, Memory, ptx::Module};
use std::cell::Cell;

const ADDRESS: u64 = 1 << 32;

struct Buffer(Vec<Cell<u8>>);

impl Memory for Buffer {
    fn resolve(&self, address: u64) -> Option<Allocation<'_>> {
        (address >> 32 == 1).then(|| Allocation::new(ADDRESS, &self.0))
    }
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    let module = match Module::parse(source) {
        Ok(module) => module,
        Err(error) => {
            let mut lines = (1..).zip(source.split('\n'));
            assert!(lines.any(|(line, _)| error.at == Location::Line(line)));
            return;
        }
    };
    let addresses = vec![ADDRESS; module.variables().len()];
    for variable in module.variables() {
        assert!(variable.initial_bytes(&addresses).len() <= variable.size);
    }
    let memory = Buffer(source.bytes().cycle().take(2048).map(Cell::new).collect());
    let geometry = Geometry {
        grid: [2, 1, 1],
        block: [17, 2, 1],
        shared_bytes: 1024,
    };
    for kernel in module
        .kernel_names()
        .filter_map(|name| module.kernel(name).ok())
    {
        let parameters = ADDRESS
            .to_le_bytes()
            .repeat(kernel.parameter_bytes().div_ceil(8));
        if let Ok(mut launch) = Launch::new(&kernel, geometry, &parameters, &addresses) {
            let _ = launch.run(&memory, Clock::default(), 300);
        }
    }
});
