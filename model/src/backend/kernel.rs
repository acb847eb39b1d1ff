//! Users' own kernels.

use super::{Error, Result};
use crate::{Access, Span};
use bytemuck::Pod;
use std::{marker::PhantomData, ops::Deref, sync::Arc};

/// A kernel for simulated devices. It is called once for the whole grid.
pub type KernelFn = Arc<dyn Fn(&mut KernelData) + Send + Sync>;

/// A kernel's code.
#[derive(Clone)]
pub enum KernelSource {
    /// PTX text, for CUDA.
    Ptx(String),
    /// OpenCL C text.
    OpenClC(String),
    /// A SPIR-V module of the OpenCL flavour, for Level Zero and OpenCL.
    SpirV(SpirV),
    /// A Rust closure, for simulated devices.
    Closure(KernelFn),
}

/// The bytes of a SPIR-V module that a driver may be given.
#[derive(Clone, Debug)]
pub struct SpirV(Vec<u8>);

impl SpirV {
    /// # Safety
    ///
    /// `module` must be valid SPIR-V. Drivers do not validate it, and may corrupt memory on a
    /// module that is not.
    #[allow(unsafe_code)]
    pub unsafe fn new(module: impl Into<Vec<u8>>) -> Self {
        Self(module.into())
    }
}

impl Deref for SpirV {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl KernelSource {
    /// The error of a device that takes no kernels in this language.
    pub fn unsupported(&self) -> Error {
        Error::Unsupported(format!("kernels in {}", self.language()))
    }

    /// The closure, for a device that runs nothing else.
    pub fn closure(&self) -> Result<KernelFn> {
        match self {
            Self::Closure(kernel) => Ok(kernel.clone()),
            other => Err(other.unsupported()),
        }
    }

    /// The language's name.
    pub fn language(&self) -> &'static str {
        match self {
            Self::Ptx(_) => "PTX",
            Self::OpenClC(_) => "OpenCL C",
            Self::SpirV(_) => "SPIR-V",
            Self::Closure(_) => "Rust",
        }
    }
}

/// The threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Blocks, or work-groups, along each axis.
    pub groups: [u32; 3],
    /// Threads in each block along each axis.
    pub group_size: [u32; 3],
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a, B> {
    /// A pointer to the start of a range of a device buffer, and what the kernel does there.
    Buffer(Span<B>, Access),
    /// The bytes of a value.
    Value(&'a [u8]),
}

/// A caller's promise that one launch is sound, since nothing can check device code.
///
/// It borrows that launch's kernel and arguments, and covers no launch with others.
#[derive(Debug)]
pub struct Vouched<'a> {
    /// `None` for a closure's launch.
    launch: Option<Identity>,
    borrowed: PhantomData<&'a ()>,
}

/// A launch's grid, and the addresses and sizes of its kernel and arguments.
#[derive(Debug, PartialEq, Eq)]
struct Identity(Grid, [usize; 4]);

impl Identity {
    #[inline]
    fn of<K, B>(kernel: &K, grid: Grid, args: &[Arg<'_, B>]) -> Self {
        let kernel = std::ptr::from_ref(kernel).addr();
        Self(
            grid,
            [kernel, size_of::<K>(), args.as_ptr().addr(), args.len()],
        )
    }
}

impl<'a> Vouched<'a> {
    /// Vouches for the launch whose fields are these very references and this grid.
    ///
    /// # Safety
    ///
    /// `args` must be the arguments that `kernel` declares, and with this `grid` it must touch
    /// nothing outside their ranges.
    #[inline]
    #[allow(unsafe_code)]
    pub unsafe fn new<K, B>(kernel: &'a K, grid: Grid, args: &'a [Arg<'_, B>]) -> Self {
        Self {
            launch: Some(Identity::of(kernel, grid, args)),
            borrowed: PhantomData,
        }
    }

    /// Enough for a closure kernel, which is safe Rust. A real driver's backend refuses it.
    pub fn for_closure() -> Self {
        Self {
            launch: None,
            borrowed: PhantomData,
        }
    }

    #[inline]
    pub(super) fn covers<K, B>(&self, kernel: &K, grid: Grid, args: &[Arg<'_, B>]) -> bool {
        self.launch == Some(Identity::of(kernel, grid, args))
    }
}

/// A closure kernel's copy of its arguments. Ranges that were declared written are copied back,
/// and changing one that was declared read is the kernel's fault.
///
/// A method panics on a wrong index or size, and the device reports that as the kernel's fault.
#[derive(Clone, Debug)]
pub struct KernelData {
    /// The threads that the closure stands for.
    pub grid: Grid,
    /// The bytes of each argument.
    pub args: Vec<Vec<u8>>,
}

impl KernelData {
    /// Argument `index`, which is a value.
    #[track_caller]
    pub fn value<T: Pod>(&self, index: usize) -> T {
        bytemuck::pod_read_unaligned(&self.args[index])
    }

    /// The elements of argument `index`, which is a range.
    #[track_caller]
    pub fn read<T: Pod>(&self, index: usize) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.args[index])
    }

    /// Replaces all the elements of argument `index`.
    #[track_caller]
    pub fn write<T: Pod>(&mut self, index: usize, elements: &[T]) {
        self.args[index].copy_from_slice(bytemuck::cast_slice(elements));
    }
}
