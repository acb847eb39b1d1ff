//! What can go wrong, from reading a module to running a kernel.

use crate::{AccessKind, SourceLine};
use std::fmt;
use thiserror::Error;

/// A place in a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Location {
    /// A line of PTX, from 1.
    #[strum(to_string = "line {0}")]
    Line(u32),
    /// An instruction of SPIR-V, from 1.
    #[strum(to_string = "instruction {0}")]
    Instruction(u32),
}

impl Location {
    pub(crate) fn malformed(self, message: impl Into<String>) -> ParseError {
        let kind = ParseErrorKind::Malformed(message.into());
        ParseError { at: self, kind }
    }

    pub(crate) fn unsupported(self, name: impl Into<String>) -> ParseError {
        let kind = ParseErrorKind::Unsupported(name.into());
        ParseError { at: self, kind }
    }

    pub(crate) fn within(self, amount: usize, limit: usize, what: &'static str) -> Parsed<usize> {
        if amount > limit {
            let kind = ParseErrorKind::TooLarge { what, limit };
            return Err(ParseError { at: self, kind });
        }
        Ok(amount)
    }
}

pub(crate) type Parsed<T> = Result<T, ParseError>;

/// Why a module was refused.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
#[error("{at}: {kind}")]
pub struct ParseError {
    /// Where the cause is.
    pub at: Location,
    /// What is wrong there.
    pub kind: ParseErrorKind,
}

/// The cause of a [`ParseError`].
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum ParseErrorKind {
    /// The module is not valid, and a real driver refuses it too.
    #[error("{0}")]
    Malformed(String),
    /// The named instruction or feature is not simulated. A real driver may accept it.
    #[error("`{0}` is not supported")]
    Unsupported(String),
    /// One of the [`limits`](crate::limits) is passed.
    #[error("more than {limit} {what}")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// How much there may be.
        limit: usize,
    },
}

/// Why a module cannot give a kernel.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum KernelError {
    /// No kernel has that name.
    #[error("the module has no such kernel")]
    NotFound,
    /// The kernel, or a function that it calls, is unsupported or too large.
    #[error(transparent)]
    Refused(#[from] ParseError),
}

/// Why a launch cannot start.
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum LaunchError {
    /// The grid is empty or too large.
    #[error("a grid of {0:?} blocks is empty or too large")]
    Grid([u32; 3]),
    /// The block is empty, too large, or not what `.maxntid` or `.reqntid` asks for.
    #[error("this kernel cannot run in blocks of {0:?} threads")]
    Block([u32; 3]),
    /// Static and dynamic shared memory together are too large.
    #[error("{0} bytes of shared memory are more than a block has")]
    SharedMemory(usize),
    /// Fewer bytes were given than the parameters take.
    #[error("the kernel takes {expected} bytes of parameters, not {given}")]
    Parameters {
        /// [`Kernel::parameter_bytes`](crate::Kernel::parameter_bytes).
        expected: usize,
        /// The bytes given.
        given: usize,
    },
    /// There is not one address for each of the module's variables.
    #[error("the module has {expected} variables, not {given}")]
    Variables {
        /// The number of variables.
        expected: usize,
        /// The number of addresses.
        given: usize,
    },
}

/// What stopped a kernel, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The instruction.
    pub at: Location,
    /// Its source, if the module has line information.
    pub source: Option<SourceLine>,
    /// The index of the block.
    pub block: [u32; 3],
    /// The index of the thread within the block.
    pub thread: [u32; 3],
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (item, group, format) = match self.at {
            Location::Line(_) => ("thread", "block", "PTX"),
            Location::Instruction(_) => ("work-item", "work-group", "SPIR-V"),
        };
        let Self {
            kind,
            block,
            thread,
            ..
        } = self;
        write!(f, "{kind}, in {item} {thread:?} of {group} {block:?} at ")?;
        match &self.source {
            Some(source) => source.fmt(f),
            None => write!(f, "{} of the {format}", self.at),
        }
    }
}

impl std::error::Error for Fault {}

/// A fault, and the index in its block of the thread that met it.
pub(crate) type ThreadFault = Box<(usize, FaultKind)>;

/// The cause of a [`Fault`].
#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum FaultKind {
    /// Some of the bytes lie outside every allocation, or outside the block's or thread's memory.
    #[error("{access} of size {size} at {space} address {address:#x} is out of bounds")]
    OutOfBounds {
        /// The memory addressed.
        space: Space,
        /// The first byte.
        address: u64,
        /// The number of bytes.
        size: usize,
        /// What was tried.
        access: AccessKind,
    },
    /// The address is not a multiple of the size.
    #[error("an access of size {size} at {space} address {address:#x} is misaligned")]
    Misaligned {
        /// The memory addressed.
        space: Space,
        /// The first byte.
        address: u64,
        /// The number of bytes.
        size: usize,
    },
    /// A `trap`, `brkpt` or `OpUnreachable` ran, or `free` got an address that `malloc` did not give.
    #[error("trap")]
    Trap,
    /// An `assert` failed.
    #[error("{file}:{line}: {function}: assertion `{condition}` failed")]
    Assert {
        /// The text of the condition.
        condition: String,
        /// The source file.
        file: String,
        /// The line of the source file.
        line: u32,
        /// The function.
        function: String,
    },
    /// Calls went deeper, or took more local memory, than the [`limits`](crate::limits) allow.
    #[error("the call stack overflowed")]
    StackOverflow,
    /// An indirect call or branch led nowhere.
    #[error("an indirect call or branch has no such target")]
    BadTarget,
    /// Every thread left in the block waits at a barrier or warp operation that cannot complete.
    #[error("threads wait for others that never arrive")]
    Deadlock,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Space {
    /// What [`Memory`](crate::Memory) resolves, constant memory included.
    Global,
    /// A block's own.
    Shared,
    /// A thread's own.
    Local,
    /// The kernel's parameters.
    Parameter,
}
