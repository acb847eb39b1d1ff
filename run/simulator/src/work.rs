//! What a driver submits, and what each kind of work does.

use crate::{
    allocation::BadAddress,
    host_function::Function,
    memory::Memory,
    run::Run,
    ticket::{Signal, Ticket},
};
use inflight_intercept::{Address, Site};
use inflight_model::{Kind, Nanos};
use inflight_races::AccessKind;
use std::{mem, ops::Range, sync::Arc};

/// A transfer takes this long, and a nanosecond for each `BYTES_PER_NANOSECOND`.
const TRANSFER_TIME: Nanos = Nanos::micros(2);
const BYTES_PER_NANOSECOND: usize = 25;

/// One command.
pub struct Submission {
    /// Where the program asked for it, which may be an earlier call than the one that submits it.
    pub site: Site,
    /// What it does.
    pub work: Work,
    /// Commands that it depends on, besides those that its queue implies.
    pub after: Vec<Ticket>,
    /// What must be seen to hold, one after another, once its dependencies have finished.
    /// Whatever made a condition true is ordered before the command.
    pub until: Vec<Condition>,
    /// The signals that it sets when it completes.
    pub sets: Vec<Signal>,
}

impl Submission {
    /// `work` with no wait list, condition or signal.
    pub fn new(site: Site, work: Work) -> Self {
        Self {
            site,
            work,
            after: Vec::new(),
            until: Vec::new(),
            sets: Vec::new(),
        }
    }
}

/// Something that holds a command back and is no part of any queue.
pub enum Condition {
    /// The signal is set.
    Set(Signal),
    /// The signal is set, which gives no order: the command only queues behind its setter.
    Behind(Signal),
    /// A little-endian word of memory, which the host may write if it is pinned, passes a test.
    Word {
        /// Its first byte.
        address: Address,
        /// Its size: 8 bytes at most.
        size: usize,
        /// The test.
        test: Box<dyn Fn(u64) -> bool + Send>,
    },
}

/// What a command does.
///
/// An address outside all allocations is taken as pageable host memory, and is used when the
/// command runs. A driver that should read it during the call uses [`Work::Write`].
pub enum Work {
    /// Nothing: a [`Kind::Marker`].
    Marker,
    /// Nothing: a [`Kind::Barrier`].
    Barrier,
    /// Clears a signal.
    Reset(Signal),
    /// Copies bytes.
    Copy {
        /// The source.
        from: Address,
        /// The destination.
        to: Address,
        /// The number of bytes.
        len: usize,
    },
    /// Writes bytes that the driver already holds.
    Write {
        /// The destination.
        to: Address,
        /// The bytes.
        bytes: Vec<u8>,
    },
    /// Repeats a pattern, which is not empty.
    Fill {
        /// The destination.
        to: Address,
        /// The number of bytes.
        len: usize,
        /// The pattern.
        pattern: Vec<u8>,
    },
    /// Moves bytes in any other pattern, through [`Run::transfer`].
    Transfer {
        /// Ranges that hold all that it reads, and all that it writes.
        hulls: [Range<Address>; 2],
        /// Does it.
        body: Mover,
    },
    /// Stores a little-endian word atomically, for the host or a [`Condition::Word`] to see.
    Store {
        /// Its first byte, which is aligned to its size.
        to: Address,
        /// Its size: 4 or 8 bytes.
        size: usize,
        /// Its value.
        value: u64,
        /// Whether whoever sees it is ordered after all that came before it.
        has_barrier: bool,
    },
    /// Begins the life of a [`Placement::StreamOrdered`](crate::Placement::StreamOrdered) allocation.
    Allocate(Address),
    /// Ends the life of the allocation that starts here.
    Release(Address),
    /// Device code. `body` is called until it answers [`Progress::Done`] or [`Progress::Fault`],
    /// with the device locked, so it must neither block nor use a [`Call`](crate::Call).
    Kernel {
        /// Its name in findings.
        name: Arc<str>,
        /// Its code.
        body: Box<dyn FnMut(&mut Run<'_>) -> Progress + Send>,
    },
    /// The program's own code, which runs on another thread and may block.
    Host(Box<dyn FnOnce() + Send>),
    /// As [`Host`](Self::Host), but it runs on a lost device too, and is then given `true`.
    Callback(Box<dyn FnOnce(bool) + Send>),
}

type Mover = Box<dyn FnMut(&mut Run<'_>) -> Result<(), BadAddress> + Send>;

/// How far a kernel has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has ended, and would have taken this long on a device.
    Done(Nanos),
    /// It has more to do, and lets other work have a turn.
    Running,
    /// It polls, and may give up by itself.
    Spinning,
    /// It faulted, which loses the device.
    Fault,
}

impl Work {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Marker => Kind::Marker,
            Self::Barrier => Kind::Barrier,
            Self::Copy { .. } | Self::Write { .. } | Self::Transfer { .. } => Kind::Copy,
            Self::Kernel { .. } => Kind::Kernel,
            Self::Host(_) | Self::Callback(_) => Kind::HostTask,
            Self::Reset(_)
            | Self::Fill { .. }
            | Self::Store { .. }
            | Self::Allocate(_)
            | Self::Release(_) => Kind::Fill,
        }
    }

    pub(crate) fn staged_bytes(&self) -> usize {
        match self {
            Self::Write { bytes, .. } => bytes.len(),
            _ => 0,
        }
    }

    /// The bytes that a copy or a fill reads, and those that it writes.
    pub(crate) fn transfers(&self) -> [Range<Address>; 2] {
        let bytes = |start: Address, len: usize| start..start.offset(len);
        let none = bytes(Address(0), 0);
        match self {
            Self::Copy { from, to, len } => [bytes(*from, *len), bytes(*to, *len)],
            Self::Write { to, bytes: held } => [none, bytes(*to, held.len())],
            Self::Fill { to, len, .. } => [none, bytes(*to, *len)],
            Self::Transfer { hulls, .. } => hulls.clone(),
            _ => [none.clone(), none],
        }
    }

    pub(crate) fn kernel(&self) -> Option<Arc<str>> {
        match self {
            Self::Kernel { name, .. } => Some(name.clone()),
            _ => None,
        }
    }

    /// Whether the program could wait for it by polling memory or blocking on its own locks.
    pub(crate) fn is_visible_without_a_call(&self, memory: &Memory) -> bool {
        match self {
            Self::Host(_) | Self::Callback(_) => true,
            Self::Kernel { .. } => memory.is_shared_with_host(),
            Self::Store { to, .. }
            | Self::Copy { to, .. }
            | Self::Write { to, .. }
            | Self::Transfer {
                hulls: [_, Range { start: to, .. }],
                ..
            }
            | Self::Fill { to, .. } => memory
                .describe(*to)
                .is_none_or(|it| it.placement.is_on_host()),
            Self::Marker
            | Self::Barrier
            | Self::Reset(_)
            | Self::Allocate(_)
            | Self::Release(_) => false,
        }
    }

    /// Takes out the program's own code, if it is to run.
    pub(crate) fn take_function(&mut self, is_lost: bool) -> Option<Function> {
        match mem::replace(self, Self::Marker) {
            Self::Host(function) if !is_lost => Some(function),
            Self::Callback(callback) => Some(Box::new(move || callback(is_lost))),
            other => {
                *self = other;
                None
            }
        }
    }

    /// Does what the device does for it.
    pub(crate) fn perform(&mut self, run: &mut Run<'_>) -> Result<Progress, BadAddress> {
        let [read, written] = self.transfers();
        let len = written.end.since(written.start);
        match self {
            Self::Kernel { body, .. } => return Ok(body(run)),
            Self::Reset(signal) => signal.reset(),
            &mut Self::Store {
                to,
                size,
                value,
                has_barrier,
            } => {
                if has_barrier {
                    run.store(to, size, value)?;
                } else {
                    run.store_unordered(to, size, value)?;
                }
            }
            Self::Allocate(start) => run.begin_life(*start),
            Self::Release(start) => run.end_life(*start),
            _ if len == 0 => {}
            Self::Transfer { body, .. } => body(run)?,
            Self::Copy { .. } => {
                let from = run.transfer(read, AccessKind::Read)?;
                let to = run.transfer(written, AccessKind::Write)?;
                // SAFETY: `transfer` checks allocations, and `Call::submit`'s caller vouches for the rest.
                unsafe { to.copy_from(from, len) };
            }
            Self::Write { bytes, .. } => {
                let to = run.transfer(written, AccessKind::Write)?;
                // SAFETY: as for a copy.
                unsafe { to.copy_from(bytes.as_ptr(), len) };
            }
            Self::Fill { pattern, .. } => {
                let to = run.transfer(written, AccessKind::Write)?;
                let mut filled = pattern.len().min(len);
                // SAFETY: as for a copy. Each doubling stays within `len` bytes.
                unsafe {
                    to.copy_from(pattern.as_ptr(), filled);
                    while (1..len).contains(&filled) {
                        let more = filled.min(len - filled);
                        to.add(filled).copy_from(to, more);
                        filled += more;
                    }
                }
            }
            Self::Marker | Self::Barrier | Self::Host(_) | Self::Callback(_) => {}
        }
        Ok(Progress::Done(match len {
            0 => Nanos(0),
            _ => TRANSFER_TIME + Nanos((len / BYTES_PER_NANOSECOND) as u64),
        }))
    }
}
