//! One submission as one `clEnqueue` call.

use super::OpenCl;
use super::api::{Called, check};
use super::context::{Released, Retained};
use super::handles::{Buffer, Event, Gate, Queue, Storage};
use super::kernel::set_argument;
use crate::common::{Raw, add_use, mix_groups};
use cl3::memory::CL_BUFFER_CREATE_TYPE_REGION;
use inflight_model::backend::{self, Arg, Error, Launch, Mix, Result, Submission, Work};
use inflight_model::{Feature, Hold, Order, Span};
use opencl3::types::{
    CL_BLOCKING, CL_NON_BLOCKING, cl_command_queue, cl_event, cl_kernel, cl_mem, cl_uint,
};
use smallvec::SmallVec;
use std::ptr;

/// The arguments that every `clEnqueue` call takes.
struct Command<'a> {
    backend: &'a OpenCl,
    queue: cl_command_queue,
    after: SmallVec<[cl_event; 8]>,
    wants_event: bool,
}

/// Calls a `clEnqueue` function with the queue, `$argument`s, wait list and place for the event.
macro_rules! enqueue {
    ($command:expr, $call:ident($($argument:expr),*)) => {{
        let Command { backend, queue, after, wants_event } = $command;
        let mut event: cl_event = ptr::null_mut();
        let list = if after.is_empty() { ptr::null() } else { after.as_ptr() };
        let place = if *wants_event { &raw mut event } else { ptr::null_mut() };
        let table = backend.context.table;
        let answer = table.$call(*queue, $($argument,)* after.len() as cl_uint, list, place);
        check(stringify!($call), answer).map(|()| wants_event.then(|| Retained(Raw(event))))
    }};
}

/// Enqueues a submission that has passed its checks.
pub(super) fn submit(
    backend: &OpenCl,
    queue: &Queue,
    submission: Submission<'_, OpenCl>,
) -> Result<Option<Event>> {
    let Submission {
        work, after, hold, ..
    } = submission;
    let mut command = Command {
        backend,
        queue: queue.raw.0,
        after: after.iter().map(|event| event.event.0.0).collect(),
        wants_event: !matches!(submission.event, backend::Event::None),
    };
    let (mut spin_on, mut earlier_work) = (None, None);
    match hold {
        Some(Hold::Before(gate)) => {
            let order = queue.options.order;
            if order == Order::OutOfOrder && work.kind().covers_earlier(order, !after.is_empty()) {
                // With the gate in its list a marker would no longer cover its queue.
                let everything = Command {
                    after: SmallVec::new(),
                    wants_event: true,
                    ..command
                };
                earlier_work = enqueue!(&everything, clEnqueueMarkerWithWaitList())?;
            }
            gate.latch.guard(&backend.context.deferred);
            command.after.push(gate.event.0.0);
        }
        Some(Hold::During(gate)) => spin_on = Some(gate),
        None => {}
    }
    command
        .after
        .extend(earlier_work.iter().map(|marker| marker.0.0));

    let event = match work {
        Work::Mix(mix) => command.mix(mix, spin_on),
        Work::Launch(launch) => command.launch(&launch),
        Work::Copy { from, to } => command.copy(from, to),
        Work::Fill { to, pattern } => {
            let (object, bytes) = (to.buffer.object(), pattern.as_ptr().cast());
            enqueue!(
                &command,
                clEnqueueFillBuffer(object, bytes, pattern.len(), to.start, to.len())
            )
        }
        Work::Marker => enqueue!(&command, clEnqueueMarkerWithWaitList()),
        Work::Barrier => enqueue!(&command, clEnqueueBarrierWithWaitList()),
        Work::HostTask(_) => Err(Error::Lacks(Feature::HostTasks)),
        Work::Blank => Err(Error::Lacks(Feature::BlankEvents)),
    }?;
    Ok(event.map(|event| Event {
        event,
        profiled: queue.options.profiling,
        context: backend.context.clone(),
    }))
}

/// Reads a range that lies inside a device buffer.
pub(super) fn download(backend: &OpenCl, from: (&Buffer, usize), into: &mut [u8]) -> Result<()> {
    let (command, object) = (Command::transfer(backend), from.0.object());
    let (len, host) = (into.len(), into.as_mut_ptr().cast());
    enqueue!(
        &command,
        clEnqueueReadBuffer(object, CL_BLOCKING, from.1, len, host)
    )
    .map(drop)
}

/// Starts writing such a range, and returns once `from` has been read.
pub(super) fn upload(backend: &OpenCl, to: (&Buffer, usize), from: &[u8]) -> Result<()> {
    let (command, object) = (Command::transfer(backend), to.0.object());
    let (len, host) = (from.len(), from.as_ptr().cast());
    enqueue!(
        &command,
        clEnqueueWriteBuffer(object, CL_BLOCKING, to.1, len, host)
    )
    .map(drop)
}

impl<'a> Command<'a> {
    fn transfer(backend: &'a OpenCl) -> Self {
        Self {
            backend,
            queue: backend.transfers.raw.0,
            after: SmallVec::new(),
            wants_event: false,
        }
    }

    fn copy(mut self, from: Span<&Buffer>, to: Span<&Buffer>) -> Result<Option<Retained>> {
        let (source, target, len) = (from.buffer.object(), to.buffer.object(), from.len());
        // The event tells when the host memory may be freed.
        let wanted = std::mem::replace(&mut self.wants_event, true);
        let (event, copies) = match (&from.buffer.storage, &to.buffer.storage) {
            (Storage::Host(block, copies), _) => {
                let host = block.memory.at(from.start).cast();
                let event = enqueue!(
                    &self,
                    clEnqueueWriteBuffer(target, CL_NON_BLOCKING, to.start, len, host)
                );
                (event?, copies)
            }
            (_, Storage::Host(block, copies)) => {
                let host = block.memory.at(to.start).cast();
                let event = enqueue!(
                    &self,
                    clEnqueueReadBuffer(source, CL_NON_BLOCKING, from.start, len, host)
                );
                (event?, copies)
            }
            _ => {
                self.wants_event = wanted;
                return enqueue!(
                    &self,
                    clEnqueueCopyBuffer(source, target, from.start, to.start, len)
                );
            }
        };
        let shared = event.as_ref().filter(|_| wanted).map(Retained::share);
        if let Some(event) = event {
            add_use(copies, event);
        }
        shared.transpose()
    }

    fn mix(&self, mix: Mix<&Buffer>, spin_on: Option<&Gate>) -> Result<Option<Retained>> {
        let (context, built_in) = (&self.backend.context, &self.backend.built_in);
        let (kernel, spin) = match (spin_on, &built_in.mix_held, context.spinners.get()) {
            (None, ..) => (&built_in.mix, None),
            (Some(gate), Some(kernel), Some(spinners)) => (
                kernel,
                Some(spinners.arguments(gate.latch.flag(&context.flags)?)),
            ),
            _ => return Err(Error::Lacks(Feature::HoldInKernel)),
        };
        let kernel = kernel.raw.lock();
        let mut shape = [[0u64; 2]; 2];
        for (index, span) in [mix.output, mix.input].into_iter().enumerate() {
            let object = span.map_or(ptr::null_mut(), |span| span.buffer.object());
            set_argument(context, kernel.0, index, &object)?;
            shape[index] = span.map_or([0, 0], |span| [span.start as u64, span.len() as u64]);
        }
        set_argument(context, kernel.0, 2, &shape)?;
        set_argument(context, kernel.0, 3, &u32::from(mix.salt))?;
        let mut groups = mix_groups(mix.output.map_or(0, |span| span.len()), built_in.group_size);
        if let Some(spin) = spin {
            groups = 1;
            set_argument(context, kernel.0, 4, &[spin.target, spin.patience])?;
            for (index, word) in (5..).zip([spin.gate, spin.ticks, spin.departures]) {
                let answer = context
                    .table
                    .clSetKernelArgSVMPointer(kernel.0, index, word.cast());
                check("clSetKernelArgSVMPointer", answer)?;
            }
        }
        self.range(
            kernel.0,
            &[groups * built_in.group_size],
            &[built_in.group_size],
        )
    }

    fn launch(&self, launch: &Launch<'_, OpenCl>) -> Result<Option<Retained>> {
        let context = &self.backend.context;
        let mut parts = SmallVec::<[cl_mem; 4]>::new();
        let mut attempt = || {
            let kernel = launch.kernel.raw.lock();
            for (index, argument) in launch.args.iter().enumerate() {
                match argument {
                    Arg::Value(bytes) => set_argument(context, kernel.0, index, *bytes)?,
                    Arg::Buffer(span, _) => {
                        let mut object = span.buffer.object();
                        if span.start != 0 && !span.is_empty() {
                            object = sub_buffer(self.backend, *span)?;
                            parts.push(object);
                        }
                        set_argument(context, kernel.0, index, &object)?;
                    }
                }
            }
            let local = launch.grid.group_size.map(|size| size as usize);
            let global =
                [0, 1, 2].map(|axis| local[axis].saturating_mul(launch.grid.groups[axis] as usize));
            self.range(kernel.0, &global, &local)
        };
        let event = attempt();
        for part in parts {
            context.release(Released::Memory(Raw(part)));
        }
        event
    }

    fn range(
        &self,
        kernel: cl_kernel,
        global: &[usize],
        local: &[usize],
    ) -> Result<Option<Retained>> {
        let axes = global.len() as cl_uint;
        enqueue!(
            self,
            clEnqueueNDRangeKernel(kernel, axes, ptr::null(), global.as_ptr(), local.as_ptr())
        )
    }
}

/// A buffer object for a range, since a kernel's argument cannot carry an offset.
fn sub_buffer(backend: &OpenCl, span: Span<&Buffer>) -> Result<cl_mem> {
    let bits = backend.context.device.mem_base_addr_align();
    let alignment = bits.called("clGetDeviceInfo")? as usize / 8;
    if !span.start.is_multiple_of(alignment) {
        return Err(Error::Unsupported(format!(
            "a kernel argument that starts at byte {}, which is no multiple of {alignment}",
            span.start
        )));
    }
    let (object, region) = (span.buffer.object(), [span.start, span.len()]);
    // SAFETY: `region` has the layout of `cl_buffer_region`, and the buffer is alive.
    unsafe {
        cl3::memory::create_sub_buffer(
            object,
            0,
            CL_BUFFER_CREATE_TYPE_REGION,
            region.as_ptr().cast(),
        )
    }
    .called("clCreateSubBuffer")
}
