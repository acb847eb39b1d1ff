//! Modules, and the kernels in them.

use crate::program::Program;
use crate::read::{Item, Outline, Position};
use crate::{KernelError, ParseError, Variable, limits, lower};
use std::sync::{Arc, OnceLock};

/// A PTX module that has been read and checked.
#[derive(Debug)]
pub struct Module {
    source: String,
    outline: Outline,
    kernels: Vec<OnceLock<Result<Kernel, ParseError>>>,
}

impl Module {
    /// Reads PTX. An unsupported instruction refuses only the kernels that can reach it.
    pub fn parse(source: &str) -> Result<Self, ParseError> {
        Position::START.within(source.len(), limits::SOURCE_BYTES, "bytes of PTX")?;
        let source = source.trim_start_matches('\u{feff}').trim_end_matches('\0');
        let outline = Outline::read(source)?;
        Ok(Self {
            source: source.to_owned(),
            kernels: vec![OnceLock::new(); outline.functions.len()],
            outline,
        })
    }

    /// The names of the kernels, in the order of the text.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let functions = self.outline.functions.iter();
        functions
            .filter(|function| function.is_kernel)
            .map(|function| function.name.as_str())
    }

    /// The kernel of that name. Only the first call for a name does any work.
    pub fn kernel(&self, name: &str) -> Result<Kernel, KernelError> {
        let Some(&Item::Function(index)) = self.outline.items.get(name) else {
            return Err(KernelError::NotFound);
        };
        let function = &self.outline.functions[index];
        if !function.is_kernel {
            return Err(KernelError::NotFound);
        }
        let kernel = self.kernels[index].get_or_init(|| {
            Ok(Kernel(Arc::new(Linked {
                program: lower::link(&self.outline, index, &self.source)?,
                name: function.name.clone(),
                max_threads: function.max_threads,
                required_block: function.required_block,
                variables: self.outline.variables.len(),
            })))
        });
        Ok(kernel.clone()?)
    }

    /// The `.global` and `.const` variables. The caller gives each an allocation.
    pub fn variables(&self) -> &[Variable] {
        &self.outline.variables
    }
}

/// Where a parameter lies among a kernel's parameter bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its first byte.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
}

#[derive(Debug)]
pub(crate) struct Linked {
    name: String,
    max_threads: u32,
    pub program: Program,
    pub required_block: Option<[u32; 3]>,
    pub variables: usize,
}

/// A kernel that is ready to launch. Clones are cheap, and outlive the module.
#[derive(Clone, Debug)]
pub struct Kernel(pub(crate) Arc<Linked>);

impl Kernel {
    /// Its name in the PTX.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.0.program.parameters
    }

    /// The size of all its parameters, padding included.
    pub fn parameter_bytes(&self) -> usize {
        self.0.program.parameter_bytes
    }

    /// The bytes of static shared memory in each block.
    pub fn shared_bytes(&self) -> usize {
        self.0.program.shared_bytes
    }

    /// The bytes of local memory in each thread, before any call.
    pub fn local_bytes(&self) -> usize {
        self.0.program.local_bytes
    }

    /// Whether it can order its plain accesses with those of others: it holds a fence, an access
    /// that acquires or releases, or a load that fetches again (`.cv`).
    pub fn has_fence(&self) -> bool {
        self.0.program.has_fence
    }

    /// The most threads that a block may have.
    pub fn max_threads(&self) -> u32 {
        self.0.max_threads
    }
}
