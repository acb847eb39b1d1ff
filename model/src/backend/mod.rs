//! The thin trait that every device implements.

mod any;
mod check;
mod error;
mod kernel;
mod submission;
mod variant;

pub use any::{AnyBackend, AnyHandle};
pub use error::{AsyncError, Error, Result};
pub use kernel::{Arg, Grid, KernelData, KernelFn, KernelSource, SpirV, Vouched};
pub use submission::{Event, HostFn, Launch, Mix, Submission, Work, run_host_task};
pub use variant::{Callback, Recording, Variant};

use crate::{Contract, Feature, Nanos, Place, QueueKind, QueueOptions, Stamps, Status};
use std::task::Waker;

/// A kernel that spins on a gate gives up after this long, and no sooner, so that no run leaves
/// a device stuck. A history records that moment as an opening of the gate.
pub const SPIN_DEADLINE: Nanos = Nanos::millis(5_000);

/// What a backend says about its device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The device and its driver's version, for people.
    pub name: String,
    /// Its API's contract, less the optional parts that this device lacks.
    pub contract: Contract,
    /// Whether no real driver is underneath.
    pub simulated: bool,
    /// The period after which stamps start again from zero, if they do.
    pub stamps_wrap: Option<Nanos>,
}

/// One device behind one API.
///
/// A backend passes each operation to its API and reports what the API said. It caches nothing,
/// repairs nothing and adds no flush or wait, or it would hide the driver's faults. Every method
/// may be called from any thread at any time, and none may panic on a driver's answer.
///
/// Dropping a handle releases it. Dropping a gate opens it. Dropping a buffer that a command
/// still uses is the program's fault, but must not corrupt the host's memory.
///
/// Methods track their caller, so a checking backend can name the program's own source lines.
pub trait Backend: Send + Sync + 'static {
    /// A queue.
    type Queue: Send + Sync + 'static;
    /// The event of one command.
    type Event: Send + Sync + 'static;
    /// A device or host buffer.
    type Buffer: Send + Sync + 'static;
    /// A gate, which may hold any number of commands in either way.
    type Gate: Send + Sync + 'static;
    /// A user's compiled kernel.
    type Kernel: Send + Sync + 'static;

    /// The device's name and contract.
    fn describe(&self) -> &Description;

    /// Creates a queue that is ordered with no other.
    #[track_caller]
    fn create_queue(&self, options: QueueOptions) -> Result<Self::Queue>;

    /// Allocates `bytes` bytes, perhaps none, with unspecified contents.
    #[track_caller]
    fn create_buffer(&self, place: Place, bytes: usize) -> Result<Self::Buffer>;

    /// Reads a buffer now, in no order with any queue. For a host buffer this makes no driver
    /// call and never blocks, so a host task may do it.
    #[track_caller]
    fn read(&self, buffer: &Self::Buffer, offset: usize, into: &mut [u8]) -> Result<()>;

    /// Writes a buffer now, like [`read`](Self::read). Commands submitted later see the bytes.
    #[track_caller]
    fn write(&self, buffer: &Self::Buffer, offset: usize, from: &[u8]) -> Result<()>;

    /// Creates a shut gate.
    #[track_caller]
    fn create_gate(&self) -> Result<Self::Gate>;

    /// Opens a gate, without blocking. It does nothing to a gate that is open or failed.
    #[track_caller]
    fn open_gate(&self, gate: &Self::Gate) -> Result<()>;

    /// Fails a shut gate, and so the commands that wait before it.
    #[track_caller]
    fn fail_gate(&self, _gate: &Self::Gate) -> Result<()> {
        Err(Error::Lacks(Feature::FailingGates))
    }

    /// Compiles the kernel `entry` of `source`.
    fn load_kernel(&self, source: &KernelSource, _entry: &str) -> Result<Self::Kernel> {
        Err(source.unsupported())
    }

    /// Submits a command. It starts after its wait list and after whatever the queue orders
    /// before it, among the submissions that returned before this one began. The result is `None`
    /// exactly for [`Event::None`].
    #[track_caller]
    fn submit(
        &self,
        queue: &Self::Queue,
        submission: Submission<'_, Self>,
    ) -> Result<Option<Self::Event>>;

    /// Hands the queue's submitted work to the device.
    #[track_caller]
    fn flush(&self, queue: &Self::Queue) -> Result<()>;

    /// Blocks until the command is complete and its writes are visible, or gives
    /// [`Error::Failed`]. It flushes the command's queue.
    #[track_caller]
    fn wait(&self, event: &Self::Event) -> Result<()>;

    /// As [`wait`](Self::wait), for all that was submitted to the queue before this call.
    #[track_caller]
    fn finish(&self, queue: &Self::Queue) -> Result<()>;

    /// The command's status, without blocking.
    #[track_caller]
    fn status(&self, event: &Self::Event) -> Result<Status>;

    /// Whether all that was submitted to the queue has finished, without blocking.
    #[track_caller]
    fn is_empty(&self, _queue: &Self::Queue) -> Result<bool> {
        Err(Error::Lacks(Feature::Emptiness))
    }

    /// The command's stamps, or [`Error::NotReady`] or [`Error::ProfilingOff`].
    #[track_caller]
    fn stamps(&self, _event: &Self::Event) -> Result<Stamps> {
        Err(Error::Lacks(Feature::Stamps))
    }

    /// The present instant on the clock of the stamps, or `None` if the API cannot tell.
    fn device_time(&self) -> Result<Option<Nanos>> {
        Ok(None)
    }

    /// Delivers the asynchronous errors that are waiting for this queue, without blocking.
    #[track_caller]
    fn take_errors(&self, _queue: &Self::Queue) -> Result<Vec<AsyncError>> {
        Err(Error::Lacks(Feature::AsyncErrors))
    }

    /// Creates a queue of any kind. Users of [`QueueKind::PerThread`] stay on one thread.
    #[track_caller]
    fn create_queue_as(&self, options: QueueOptions, kind: QueueKind) -> Result<Self::Queue> {
        match kind.feature() {
            Some(feature) => Err(Error::Lacks(feature)),
            None => self.create_queue(options),
        }
    }

    /// As [`submit`](Self::submit), through another call of the API.
    #[track_caller]
    fn submit_as(
        &self,
        _queue: &Self::Queue,
        _submission: Submission<'_, Self>,
        variant: Variant<'_, &Self::Buffer>,
    ) -> Result<Option<Self::Event>> {
        Err(Error::Lacks(variant.feature()))
    }

    /// Has `callback` called when the command has finished, which may be inside this call.
    #[track_caller]
    fn on_finish(&self, _event: &Self::Event, _callback: Callback) -> Result<()> {
        Err(Error::Lacks(Feature::Callbacks))
    }

    /// As [`on_finish`](Self::on_finish), on the user event of a closed gate. If it `releases` that
    /// event, which happens inside the driver's call, the gate holds no later command.
    #[track_caller]
    fn on_open(&self, _gate: &Self::Gate, _callback: Callback, _releases: bool) -> Result<()> {
        Err(Error::Lacks(Feature::Callbacks))
    }

    /// Makes an idle in-order queue record what is submitted to it, and run none of that: built-in
    /// kernels, fills and copies on the device, with no event, wait list or gate.
    #[track_caller]
    fn begin_recording(&self, _queue: &Self::Queue) -> Result<()> {
        Err(Error::Lacks(Feature::Graphs))
    }

    /// Ends that, and gives the commands. A replay runs them one after another.
    #[track_caller]
    fn end_recording(&self, _queue: &Self::Queue) -> Result<Recording> {
        Err(Error::Lacks(Feature::Graphs))
    }

    /// Wakes `waker` once the command has finished. Only the full contract has this.
    #[track_caller]
    fn notify(&self, _event: &Self::Event, _waker: &Waker) -> Result<()> {
        Err(Error::Unsupported("awaiting an event".into()))
    }

    /// The program drops one of its clones of `gate`. Dropping the last opens the gate, so a device
    /// that seeks races must know who has let go.
    fn let_go_of_gate(&self, _gate: &Self::Gate) -> Result<()> {
        Ok(())
    }

    /// The host's time, if the device simulates it. Each reading is later than the last.
    ///
    /// Such a device is driven from one thread, and implements
    /// [`open_gate_at`](Self::open_gate_at) and [`sleep`](Self::sleep) in that time.
    fn virtual_now(&self) -> Option<Nanos> {
        None
    }

    /// Opens a gate when virtual time reaches `when`.
    fn open_gate_at(&self, _gate: &Self::Gate, _when: Nanos) -> Result<()> {
        Err(Error::Unsupported("virtual time".into()))
    }

    /// Lets virtual time pass.
    fn sleep(&self, _duration: Nanos) -> Result<()> {
        Err(Error::Unsupported("virtual time".into()))
    }
}
