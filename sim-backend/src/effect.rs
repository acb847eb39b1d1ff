//! Buffers, and what commands do to their contents.

use inflight_model::{
    Access, Backend, Place, Span,
    backend::{
        Arg, AsyncError, Error, Grid, HostFn, KernelData, KernelFn, Result, Work, run_host_task,
    },
    mix,
};
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::{cell::Cell, sync::Arc};

/// What a new buffer holds. It is not zero, since no API promises that.
const UNWRITTEN: u8 = 0xCD;

/// Bytes are repeated by copying at most so many at once, which stay in the cache.
const BLOCK: usize = 16 << 10;

/// A buffer of a simulated device. Clones share the bytes, so pending work keeps them alive.
#[derive(Clone, Debug)]
pub struct SimBuffer(Arc<Memory>);

#[derive(Debug)]
struct Memory {
    place: Place,
    size: usize,
    bytes: Mutex<Vec<u8>>,
}

impl SimBuffer {
    /// Allocates a buffer.
    pub fn new(place: Place, size: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(size)
            .map_err(|error| Error::out_of_memory("allocate", &error.to_string()))?;
        // As `resize`, which an unoptimised build does byte by byte.
        bytes.extend_from_slice(&[UNWRITTEN; 64][..size.min(64)]);
        while bytes.len() < size {
            bytes.extend_from_within(..bytes.len().min(size - bytes.len()).min(BLOCK));
        }
        Ok(Self(Arc::new(Memory {
            place,
            size,
            bytes: Mutex::new(bytes),
        })))
    }

    /// Where it lives.
    pub fn place(&self) -> Place {
        self.0.place
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Copies bytes out.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.span(offset, offset.saturating_add(into.len()))
            .map(|span| with_bytes(&span, |bytes| into.copy_from_slice(bytes)))
    }

    /// Copies bytes in.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.span(offset, offset.saturating_add(from.len()))
            .map(|span| with_bytes(&span, |bytes| bytes.copy_from_slice(from)))
    }

    fn span(&self, start: usize, end: usize) -> Result<Span<Self>> {
        let span = Span::new(self.clone(), start..end);
        span.check_fits(self.size()).map(|()| span)
    }
}

fn with_bytes<T>(span: &Span<SimBuffer>, act: impl FnOnce(&mut [u8]) -> T) -> T {
    act(&mut span.buffer.0.bytes.lock()[span.range()])
}

fn copy_out(span: &Span<SimBuffer>) -> SmallVec<[u8; 256]> {
    with_bytes(span, |bytes| SmallVec::from_slice(bytes))
}

/// What a command does when it finishes.
#[derive(Default)]
pub struct Effect(Action);

#[derive(Default)]
enum Action {
    #[default]
    Nothing,
    Fault,
    Mix {
        input: Option<Span<SimBuffer>>,
        output: Span<SimBuffer>,
        salt: u8,
    },
    Copy {
        from: Span<SimBuffer>,
        to: Span<SimBuffer>,
    },
    Fill {
        to: Span<SimBuffer>,
        pattern: SmallVec<[u8; 4]>,
    },
    Launch(Box<Launch>),
    HostTask(HostFn),
    /// Shares the actions of a recording, none of which is foreign.
    Replay(Arc<Mutex<Vec<Effect>>>),
}

/// A launch of a kernel that is a closure.
struct Launch {
    kernel: KernelFn,
    grid: Grid,
    args: SmallVec<[Operand; 4]>,
}

enum Operand {
    Value(SmallVec<[u8; 16]>),
    Buffer(Span<SimBuffer>, Access),
}

impl Effect {
    /// Checks a command's operands and keeps them. `buffer` finds the bytes behind a handle.
    #[inline(always)] // Otherwise copying the result costs more than making it.
    pub fn new<B: Backend<Kernel = KernelFn>>(
        work: Work<'_, B>,
        buffer: impl Fn(&B::Buffer) -> &SimBuffer,
    ) -> Result<Self> {
        work.check_operands(|handle| Ok((buffer(handle).place(), buffer(handle).size())))?;
        let keep = |span: Span<&B::Buffer>| Span::new(buffer(span.buffer).clone(), span.range());
        Ok(Self(match work {
            Work::Mix(kernel) => match kernel.output {
                _ if kernel.faults => Action::Fault,
                Some(output) => Action::Mix {
                    input: kernel.input.map(keep),
                    output: keep(output),
                    salt: kernel.salt,
                },
                None => Action::Nothing,
            },
            Work::Copy { from, to } => Action::Copy {
                from: keep(from),
                to: keep(to),
            },
            Work::Fill { to, pattern } => Action::Fill {
                to: keep(to),
                pattern: pattern.into(),
            },
            Work::Launch(launch) => {
                let operand = |arg: &Arg<'_, _>| match *arg {
                    Arg::Value(bytes) => Operand::Value(bytes.into()),
                    Arg::Buffer(span, access) => Operand::Buffer(keep(span), access),
                };
                Action::Launch(Box::new(Launch {
                    kernel: launch.kernel.clone(),
                    grid: launch.grid,
                    args: launch.args.iter().map(operand).collect(),
                }))
            }
            Work::HostTask(body) => Action::HostTask(body),
            Work::Marker | Work::Barrier | Work::Blank => Action::Nothing,
        }))
    }

    /// Performs built-in `effects` in order, and leaves them for the next replay.
    pub(crate) fn replay(effects: Arc<Mutex<Vec<Self>>>) -> Self {
        Self(Action::Replay(effects))
    }

    /// An effect that only fails.
    pub fn fault() -> Self {
        Self(Action::Fault)
    }

    /// Whether it runs a user's code, which may call the device and so must not hold its lock.
    pub fn is_foreign(&self) -> bool {
        matches!(self.0, Action::Launch(_) | Action::HostTask(_))
    }

    /// Does it. The error is a kernel's fault, or what a host task returned or panicked with.
    pub fn perform(self) -> Result<(), AsyncError> {
        match self.0 {
            Action::Launch(launch) => run_host_task(|| launch.perform()),
            Action::HostTask(body) => run_host_task(body),
            _ => self.perform_built_in(),
        }
    }

    fn perform_built_in(&self) -> Result<(), AsyncError> {
        match &self.0 {
            Action::Nothing | Action::Launch(_) | Action::HostTask(_) => {}
            Action::Fault => return Err(AsyncError("the command faulted".into())),
            Action::Mix {
                input,
                output,
                salt,
            } => {
                let input = input.as_ref().map(copy_out).unwrap_or_default();
                with_bytes(output, |bytes| mix(bytes, &input, *salt));
            }
            Action::Copy { from, to } => {
                let input = copy_out(from);
                with_bytes(to, |bytes| bytes.copy_from_slice(&input));
            }
            Action::Fill { to, pattern } => with_bytes(to, |bytes| fill(bytes, pattern)),
            Action::Replay(effects) => {
                effects.lock().iter().try_for_each(Self::perform_built_in)?
            }
        }
        Ok(())
    }
}

/// Repeats a pattern of 1, 2 or 4 bytes, with few steps even in an unoptimised build.
fn fill(bytes: &mut [u8], pattern: &[u8]) {
    let mut done = pattern.len().min(bytes.len());
    bytes[..done].copy_from_slice(&pattern[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done).min(BLOCK);
        bytes.copy_within(..more, done);
        done += more;
    }
}

impl Launch {
    fn perform(&self) -> Result<(), AsyncError> {
        thread_local!(static SPARE: Cell<(Vec<Vec<u8>>, Vec<u8>)> = Cell::default());
        // A write that is not declared would hide its races. The buffer itself may change meanwhile.
        let (mut args, mut before) = SPARE.take();
        args.resize_with(self.args.len(), Vec::new);
        before.clear();
        for (operand, copy) in self.args.iter().zip(&mut args) {
            copy.clear();
            match operand {
                Operand::Value(bytes) => copy.extend_from_slice(bytes),
                Operand::Buffer(span, _) => with_bytes(span, |bytes| copy.extend_from_slice(bytes)),
            }
            if let Operand::Buffer(_, Access::Read) = operand {
                before.extend_from_slice(copy);
            }
        }
        let grid = self.grid;
        let mut data = KernelData { grid, args };
        (self.kernel)(&mut data);
        let mut rest = &before[..];
        for (at, operand) in self.args.iter().enumerate() {
            let Operand::Buffer(span, access) = operand else {
                continue;
            };
            let after = data.args.get(at).map(Vec::as_slice);
            if *access != Access::Read {
                let written = after.filter(|bytes| bytes.len() == span.len());
                let written = written.ok_or_else(|| {
                    AsyncError(format!("the kernel changed the length of argument {at}"))
                })?;
                with_bytes(span, |bytes| bytes.copy_from_slice(written));
            } else if rest.split_off(..span.len()) != after {
                return Err(AsyncError(format!(
                    "the kernel changed argument {at}, which its launch declares as only read"
                )));
            }
        }
        SPARE.set((data.args, before));
        Ok(())
    }
}
