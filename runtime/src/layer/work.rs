//! Device work that owns its operands, so that it can wait its turn and they outlive it.

use super::{garbage::Resource, node::Shared};
use inflight_model::{
    Access, Backend, Hold, Nanos, Route, Span,
    backend::{Arg, Error, Event, Grid, Launch, Mix, Result, Submission, Vouched, Work},
};
use std::{ops::Range, sync::Arc};

/// The driver's gate, which holds a kernel while it runs.
pub type NativeGate<B> = Arc<Resource<<B as Backend>::Gate>>;

/// A command for the driver. It is filled in place and used again, which saves allocations.
pub struct DeviceWork<B: Backend> {
    op: Op<B>,
    operands: Vec<Operand<B>>,
    values: Vec<u8>,
    /// The driver's gate that holds a kernel while it runs.
    pub inside: Option<NativeGate<B>>,
    pub route: Route,
    /// Whether the driver may read its source as soon as it has the command.
    pub reads_early: bool,
    /// The last unfinished dependency in each other stream.
    pub after: Vec<Shared<B>>,
    /// An event that the driver may record again.
    pub old_event: Option<B::Event>,
    /// Just before and after the driver's call, if its queue profiles. The second is read only
    /// for a driver that has a submit stamp.
    pub submitted: (Nanos, Nanos),
}

enum Op<B: Backend> {
    /// Its operands are the input and the output, if it has them.
    Mix {
        salt: u8,
        faults: bool,
    },
    Launch {
        kernel: Arc<Resource<B::Kernel>>,
        grid: Grid,
        is_vouched: bool,
    },
    Copy,
    /// Its pattern is the values.
    Fill,
    /// Takes its place in the order and does nothing, as a command of no bytes does too.
    Marker,
}

enum Operand<B: Backend> {
    Buffer(Span<Arc<Resource<B::Buffer>>>, Access),
    /// A range of the values.
    Value(Range<usize>),
}

impl<B: Backend> Default for DeviceWork<B> {
    fn default() -> Self {
        Self {
            op: Op::Marker,
            operands: Vec::new(),
            values: Vec::new(),
            inside: None,
            route: Route::General,
            reads_early: false,
            after: Vec::new(),
            old_event: None,
            submitted: Default::default(),
        }
    }
}

impl<B: Backend> DeviceWork<B> {
    /// Takes a share of each operand of `work`. Only kernels, copies and fills have any.
    #[inline]
    pub fn own<R>(&mut self, work: Work<'_, R>)
    where
        R: Backend<Buffer: AsRef<Arc<Resource<B::Buffer>>>, Kernel = Arc<Resource<B::Kernel>>>,
    {
        self.op = match work {
            Work::Mix(Mix {
                input,
                output,
                salt,
                faults,
            }) => {
                for (span, access) in [(input, Access::Read), (output, Access::Write)] {
                    if let Some(span) = span {
                        self.own_range(&span, access);
                    }
                }
                Op::Mix { salt, faults }
            }
            Work::Launch(launch) => {
                for arg in launch.args {
                    match arg {
                        Arg::Buffer(span, access) => self.own_range(span, *access),
                        Arg::Value(bytes) => {
                            let start = self.values.len();
                            self.values.extend_from_slice(bytes);
                            self.operands.push(Operand::Value(start..self.values.len()));
                        }
                    }
                }
                Op::Launch {
                    kernel: launch.kernel.clone(),
                    grid: launch.grid,
                    is_vouched: launch.is_vouched(),
                }
            }
            Work::Copy { from, to } => {
                self.own_range(&from, Access::Read);
                self.own_range(&to, Access::Write);
                Op::Copy
            }
            Work::Fill { to, pattern } => {
                self.own_range(&to, Access::Write);
                self.values.extend_from_slice(pattern);
                Op::Fill
            }
            Work::HostTask(_) | Work::Marker | Work::Barrier | Work::Blank => Op::Marker,
        };
    }

    #[inline]
    fn own_range(&mut self, span: &Span<&impl AsRef<Arc<Resource<B::Buffer>>>>, access: Access) {
        let owned = Span::new(span.buffer.as_ref().clone(), span.range());
        self.operands.push(Operand::Buffer(owned, access));
    }

    /// Releases the operands.
    #[inline]
    pub fn clear(&mut self) {
        (self.op, self.inside) = (Op::Marker, None);
        self.operands.clear();
        self.values.clear();
        self.after.clear();
    }

    /// Gives the command to the driver, once.
    #[inline]
    #[allow(unsafe_code)]
    pub fn submit(&mut self, driver: &B, queue: &B::Queue) -> Result<B::Event> {
        let mut after = smallvec::SmallVec::<[_; 4]>::new();
        for event in self.after.iter().filter_map(|node| node.native()) {
            after.push(event);
        }
        let mut args = smallvec::SmallVec::<[_; 8]>::new();
        for operand in &self.operands {
            args.push(match operand {
                Operand::Buffer(span, access) => {
                    Arg::Buffer(Span::new(span.buffer.get(), span.range()), *access)
                }
                Operand::Value(range) => Arg::Value(&self.values[range.clone()]),
            });
        }
        let range = |wanted| {
            args.iter().find_map(|arg| match *arg {
                Arg::Buffer(span, access) if access == wanted => Some(span),
                _ => None,
            })
        };
        const OWNED: &str = "`own` took it";
        let work = match &self.op {
            Op::Mix { salt, faults } => Work::Mix(Mix {
                input: range(Access::Read),
                output: range(Access::Write),
                salt: *salt,
                faults: *faults,
            }),
            Op::Launch {
                kernel,
                grid,
                is_vouched,
            } => Work::Launch(Launch {
                kernel: kernel.get(),
                grid: *grid,
                args: &args,
                vouched: if *is_vouched {
                    // SAFETY: this is the launch that `own` took, with the driver's own handles.
                    unsafe { Vouched::new(kernel.get(), *grid, &args) }
                } else {
                    Vouched::for_closure()
                },
            }),
            Op::Copy => Work::Copy {
                from: range(Access::Read).expect(OWNED),
                to: range(Access::Write).expect(OWNED),
            },
            Op::Fill => Work::Fill {
                to: range(Access::Write).expect(OWNED),
                pattern: &self.values,
            },
            Op::Marker => Work::Marker,
        };
        let submission = Submission {
            work,
            after: &after,
            hold: self.inside.as_ref().map(|gate| Hold::During(gate.get())),
            event: self.old_event.take().map_or(Event::New, Event::Reuse),
            route: self.route,
        };
        let event = driver.submit(queue, submission)?;
        event.ok_or_else(|| Error::Driver {
            call: "submit",
            answer: "no event".into(),
        })
    }
}
