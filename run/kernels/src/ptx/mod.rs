//! The PTX reader.

mod declaration;
mod literal;
mod lower;
mod outline;
mod read;
mod tokens;

use crate::kernel::Linked;
use crate::{Kernel, KernelError, ParseError, Variable, limits};
use outline::{Item, Outline};
use std::sync::{Arc, OnceLock};
use tokens::Position;

/// A PTX module that has been read and checked.
#[derive(Debug)]
pub struct Module {
    source: String,
    outline: Outline,
    kernels: Vec<OnceLock<Result<Kernel, ParseError>>>,
}

impl Module {
    /// Reads PTX. An unsupported instruction refuses only the kernels that can reach it.
    ///
    /// Several texts, one after another, are linked.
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

    /// The compute capability that it was written for, as in `sm_90`.
    pub fn target(&self) -> u32 {
        self.outline.target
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
        let item = (0..self.outline.units.len()).find_map(|unit| self.outline.item(unit, name));
        let Some(&Item::Function(index)) = item else {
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
                max_grid: limits::GRID,
                max_block: limits::BLOCK,
                sub_group_size: 32,
            })))
        });
        Ok(kernel.clone()?)
    }

    /// The `.global` and `.const` variables. The caller gives each an allocation.
    pub fn variables(&self) -> &[Variable] {
        &self.outline.variables
    }
}
