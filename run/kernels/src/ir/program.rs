//! What a kernel and the functions it calls are lowered to: a few operations on one register file.

use super::formula::{Formula, OPERANDS};
use crate::{AccessKind, Location, Scope, SourceLine, Space};

/// Where a parameter lies among a kernel's parameter bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its first byte.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
    /// What its bytes mean.
    pub kind: ParameterKind,
}

/// What the bytes of a [`Parameter`] mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// Anything. PTX does not tell pointers from numbers, so all its parameters are of this kind.
    Value,
    /// An address in global memory.
    Pointer,
    /// A size. The kernel gets the address of that many bytes of the block's shared memory.
    Local,
}

/// Where other memories lie among generic addresses: 4 GiB each, above any host address.
pub fn window(space: Space) -> u64 {
    match space {
        Space::Global => 0,
        Space::Shared => 0x7e00_0001 << 32,
        Space::Local => 0x7e00_0002 << 32,
        Space::Parameter => 0x7e00_0003 << 32,
    }
}

/// A function's address is this plus its index in the module.
pub const FUNCTION_WINDOW: u64 = 0x7e00_0004 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u32);

impl Reg {
    /// The bytes of local memory in use.
    pub const STACK: Self = Self(0);
    /// The number of calls in progress.
    pub const DEPTH: Self = Self(1);
    pub const CARRY: Self = Self(2);
    /// Takes results that nobody reads.
    pub const SINK: Self = Self(3);
    pub const RESERVED: usize = 4;

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`Program::labels`].
#[derive(Clone, Copy, Debug)]
pub struct Label(pub usize);

/// An index into [`Program::tables`].
#[derive(Clone, Copy, Debug)]
pub struct Table(pub usize);

impl Table {
    /// The operation after each call.
    pub const RETURNS: Self = Self(0);
    /// The start of each function, by its index in the module.
    pub const FUNCTIONS: Self = Self(1);
}

/// What a read-only register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preset {
    Value(u64),
    /// The address of one of [`Program::variables`].
    Variable(usize),
    DynamicSharedStart,
    DynamicSharedSize,
    Thread(usize),
    BlockExtent(usize),
    Block(usize),
    GridExtent(usize),
    /// The thread's index in its block, over all three axes.
    FlatThread,
    Multiprocessor,
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Reg,
    pub offset: u64,
}

impl Place {
    pub fn new(space: Option<Space>, base: Reg, offset: u64) -> Self {
        Self {
            space,
            base,
            offset,
        }
    }
}

/// An index into [`Program::sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub u32);

impl SourceId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What is recorded about an access, apart from its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccessClass {
    pub kind: AccessKind,
    pub scope: Option<Scope>,
    pub source: Option<SourceId>,
}

/// One scalar access.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub place: Place,
    pub size: usize,
    /// More than `size` for the first element of a vector.
    pub align: usize,
    pub class: AccessClass,
}

impl Transfer {
    pub fn scalar(place: Place, size: usize, kind: AccessKind) -> Self {
        Self {
            place,
            size,
            align: size,
            class: AccessClass {
                kind,
                scope: None,
                source: None,
            },
        }
    }
}

#[derive(Debug)]
pub enum Op {
    Compute {
        to: Reg,
        from: [Reg; OPERANDS],
        formula: Box<dyn Formula>,
    },
    /// `polls` if the load may see what another thread wrote since it last ran.
    Load {
        to: Reg,
        from: Transfer,
        polls: bool,
    },
    Store {
        to: Transfer,
        from: Reg,
    },
    /// Replaces `old` in memory by `update(old, operands…)`.
    Atomic {
        old: Reg,
        at: Transfer,
        operands: [Reg; 2],
        update: Box<dyn Formula>,
    },
    ReadClock(Reg),
    Jump(Label),
    Branch {
        predicate: Reg,
        when: bool,
        target: Label,
    },
    Switch {
        index: Reg,
        table: Table,
    },
    /// Checks [`Reg::STACK`] and [`Reg::DEPTH`], and provides the local memory.
    GrowStack,
    Barrier(Barrier),
    Warp(Warp),
    ActiveMask(Reg),
    Print {
        count: Reg,
        format: Reg,
        arguments: Reg,
    },
    /// The condition, file, line and function of a failed assertion.
    Assert([Reg; 4]),
    Trap,
    Exit,
}

#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    pub id: Reg,
    /// `None` for the whole block.
    pub threads: Option<Reg>,
    pub waits: bool,
    /// A predicate, and the register that takes the number of threads in which it holds.
    pub count: Option<(Reg, Reg)>,
}

/// An operation in which the threads that `members` names each offer `value`.
#[derive(Clone, Copy, Debug)]
pub struct Warp {
    pub to: Reg,
    pub value: Reg,
    pub members: Reg,
    pub exchange: Exchange,
}

#[derive(Clone, Copy, Debug)]
pub enum Exchange {
    /// The offer of the lane that the register names.
    Shuffle(Reg),
    /// The mask of the lanes that offer the same as this one.
    Match,
    /// The offers, each first mapped with its lane, then combined.
    Fold(fn(u64, usize) -> u64, fn(u64, u64) -> u64),
}

#[derive(Debug, Default)]
pub struct Program {
    /// Callees lie before their callers, so running the earliest threads first joins them again.
    pub ops: Vec<Op>,
    /// Where each operation comes from.
    pub origins: Vec<(Location, Option<SourceId>)>,
    pub sources: Vec<SourceLine>,
    pub labels: Vec<usize>,
    pub tables: Vec<Vec<Option<Label>>>,
    pub start: usize,
    pub registers: usize,
    pub presets: Vec<(Reg, Preset)>,
    /// The index in the module of each variable that it names.
    pub variables: Vec<usize>,
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: usize,
    pub shared_bytes: usize,
    pub local_bytes: usize,
    pub fence: Option<Scope>,
}

impl Space {
    /// The memory that a generic address lies in.
    pub(crate) fn of(address: u64) -> Self {
        let mut spaces = [Self::Shared, Self::Local, Self::Parameter].into_iter();
        spaces
            .find(|&space| window(space) >> 32 == address >> 32)
            .unwrap_or(Self::Global)
    }
}
