//! Memory for kernels, and short ways to launch them.

use inflight_kernels::{
    Allocation, Clock, Geometry, Launch, Memory, Progress, Variable, ptx::Module,
};
use std::cell::Cell;

pub const HEADER: &str = ".version 8.1\n.target sm_90\n.address_size 64\n";

/// Buffer `i` lies at `address(i)`.
pub struct Device(pub Vec<Vec<Cell<u8>>>);

pub fn address(buffer: usize) -> u64 {
    (buffer as u64 + 1) << 32
}

pub fn line(blocks: u32, threads: u32) -> Geometry {
    Geometry {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        shared_bytes: 0,
    }
}

impl Memory for Device {
    fn resolve(&self, at: u64) -> Option<Allocation<'_>> {
        let buffer = ((at >> 32) as usize).checked_sub(1)?;
        Some(Allocation::new(address(buffer), self.0.get(buffer)?))
    }
}

impl Device {
    pub fn new(buffers: &[&[u8]]) -> Self {
        Self(
            buffers
                .iter()
                .map(|bytes| bytes.iter().copied().map(Cell::new).collect())
                .collect(),
        )
    }

    /// Gives each variable a buffer, and returns their addresses.
    pub fn allocate(&mut self, variables: &[Variable]) -> Vec<u64> {
        let addresses: Vec<u64> = (self.0.len()..)
            .map(address)
            .take(variables.len())
            .collect();
        for variable in variables {
            let mut bytes = variable.initial_bytes(&addresses);
            bytes.resize(variable.size, 0);
            self.0.push(bytes.into_iter().map(Cell::new).collect());
        }
        addresses
    }

    /// Starts a kernel whose parameters are the addresses of the buffers.
    pub fn launch(&mut self, module: &Module, kernel: &str, geometry: Geometry) -> Launch {
        let addresses = (0..self.0.len()).map(address);
        let parameters: Vec<u8> = addresses.flat_map(u64::to_le_bytes).collect();
        let (kernel, variables) = (
            module.kernel(kernel).unwrap(),
            self.allocate(module.variables()),
        );
        Launch::new(&kernel, geometry, &parameters, &variables).unwrap()
    }

    pub fn run(&mut self, module: &Module, kernel: &str, geometry: Geometry) -> Progress {
        self.launch(module, kernel, geometry)
            .run(self, Clock::default(), 10_000_000)
    }

    pub fn bytes(&self, buffer: usize) -> Vec<u8> {
        self.0[buffer].iter().map(Cell::get).collect()
    }
}

pub fn words(bytes: &[u8]) -> Vec<u64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .collect()
}

/// A kernel `k` whose body starts on line 5, with the address of its one buffer in `base`, and
/// the thread's index in the grid in `i`.
pub fn kernel_source(body: &str) -> String {
    format!(
        "{HEADER}.entry k(.param .u64 buffer) {{ .reg .b64 base, at, x<4>; .reg .b32 i, r<4>; .reg .pred p; \
         ld.param.u64 base, [buffer]; mad.lo.u32 i, %ctaid.x, %ntid.x, %tid.x;\n{body}\n}}"
    )
}

pub fn kernel(body: &str) -> Module {
    Module::parse(&kernel_source(body)).unwrap()
}
