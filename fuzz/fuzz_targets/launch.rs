//! Runs the kernels of a module that was read.

use inflight_kernels::{
    Allocation, Clock, Geometry, Kernel, Launch, Memory, ParameterKind, Variable,
};
use std::cell::Cell;

const ADDRESS: u64 = 1 << 32;

struct Buffer(Vec<Cell<u8>>);

impl Memory for Buffer {
    fn resolve(&self, address: u64) -> Option<Allocation<'_>> {
        (address >> 32 == 1).then(|| Allocation::new(ADDRESS, &self.0))
    }
}

/// Every variable and every pointer among the parameters leads to one buffer, which repeats `input`.
pub fn run_all(input: &[u8], variables: &[Variable], kernels: impl Iterator<Item = Kernel>) {
    let addresses = vec![ADDRESS; variables.len()];
    for variable in variables {
        assert!(variable.initial_bytes(&addresses).len() <= variable.size);
    }
    let memory = Buffer(
        input
            .iter()
            .copied()
            .cycle()
            .take(8192)
            .map(Cell::new)
            .collect(),
    );
    for kernel in kernels {
        let geometry = Geometry {
            grid: [2, 1, 1],
            block: kernel.required_block().unwrap_or([17, 2, 1]),
            shared_bytes: 1024,
        };
        let mut parameters = ADDRESS
            .to_le_bytes()
            .repeat(kernel.parameter_bytes().div_ceil(8));
        for local in kernel
            .parameters()
            .iter()
            .filter(|parameter| parameter.kind == ParameterKind::Local)
        {
            parameters[local.offset..][..local.size].copy_from_slice(&1024u64.to_le_bytes());
        }
        if let Ok(mut launch) = Launch::new(&kernel, geometry, &parameters, &addresses) {
            let _ = launch.run(&memory, Clock::default(), 300);
        }
    }
}
