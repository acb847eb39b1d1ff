//! A driver that loom can see into: the model's own transitions behind one of loom's locks.
//!
//! It is as lazy as its contract allows. A wait runs what it needs, a query takes one step, and
//! nothing else makes a command move. Its memory is relaxed atomics, so loom offers a stale value
//! to any read that the runtime has not ordered after the write.

use inflight_model::machine::Engine;
use inflight_model::{
    Api, Backend, CommandId, Place, QueueId, QueueOptions, Status,
    backend::{Description, Error, Result, Submission, Work},
    machine::Step,
    mix,
};
use loom::sync::{Mutex, atomic::AtomicU8};
use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

/// A kernel with this salt is refused.
pub const REFUSED: u8 = 0xff;

pub struct Driver {
    description: Description,
    engine: Mutex<Engine<Kernel>>,
}

/// Buffers have one byte. A kernel does not keep its own alive: that is the runtime's job.
#[derive(Default)]
struct Kernel {
    output: Option<Weak<AtomicU8>>,
    salt: u8,
    faults: bool,
}

impl Driver {
    pub fn new(api: Api) -> Self {
        Self {
            description: Description {
                name: "loom".into(),
                contract: api.contract(),
                simulated: true,
                stamps_wrap: None,
            },
            engine: Mutex::new(Engine::new(api.contract())),
        }
    }
}

/// Takes one step towards `command`, if the driver owes one.
fn step(engine: &mut Engine<Kernel>, command: CommandId) -> bool {
    let step = engine.step_toward(command).ok();
    let Some(mut step) = step.filter(|&step| engine.machine().is_owed(engine.state(), step)) else {
        return false;
    };
    if let Step::Finish(command) = step
        && engine.payload(command).unwrap().faults
    {
        step = Step::Fail(command);
    }
    let kernel = engine.apply(step).unwrap_or_default();
    if let (Step::Finish(_), Some(output)) = (step, kernel.output) {
        let output = output.upgrade().expect("a buffer was freed while in use");
        let mut byte = [output.load(Relaxed)];
        mix(&mut byte, &[], kernel.salt);
        output.store(byte[0], Relaxed);
    }
    true
}

impl Backend for Driver {
    type Queue = QueueId;
    type Event = CommandId;
    type Buffer = Arc<AtomicU8>;
    type Gate = ();
    type Kernel = ();

    fn describe(&self) -> &Description {
        &self.description
    }

    fn create_queue(&self, options: QueueOptions) -> Result<QueueId> {
        Ok(self.engine.lock().unwrap().add_queue(options.order))
    }

    fn create_buffer(&self, _: Place, _: usize) -> Result<Self::Buffer> {
        Ok(Arc::new(AtomicU8::new(0)))
    }

    fn read(&self, buffer: &Self::Buffer, _: usize, into: &mut [u8]) -> Result<()> {
        into[0] = buffer.load(Relaxed);
        Ok(())
    }

    fn write(&self, buffer: &Self::Buffer, _: usize, from: &[u8]) -> Result<()> {
        buffer.store(from[0], Relaxed);
        Ok(())
    }

    fn create_gate(&self) -> Result<()> {
        unreachable!("the runtime keeps gates before a command to itself")
    }

    fn open_gate(&self, (): &()) -> Result<()> {
        unreachable!("there are no gates")
    }

    fn submit(&self, queue: &QueueId, command: Submission<'_, Self>) -> Result<Option<CommandId>> {
        let kernel = match &command.work {
            Work::Mix(mix) if mix.salt == REFUSED => return Err(Error::Misuse("refused".into())),
            Work::Mix(mix) => Kernel {
                output: mix.output.map(|span| Arc::downgrade(span.buffer)),
                salt: mix.salt,
                faults: mix.faults,
            },
            _ => Kernel::default(),
        };
        let after: Vec<_> = command.after.iter().map(|event| **event).collect();
        let mut engine = self.engine.lock().unwrap();
        Ok(Some(engine.submit(
            *queue,
            command.work.kind(),
            &after,
            None,
            kernel,
        )))
    }

    fn flush(&self, queue: &QueueId) -> Result<()> {
        self.engine.lock().unwrap().flush(*queue);
        Ok(())
    }

    fn wait(&self, &event: &CommandId) -> Result<()> {
        let mut engine = self.engine.lock().unwrap();
        while step(&mut engine, event) {}
        match engine.status(event) {
            Status::Complete => Ok(()),
            Status::Failed => Err(Error::Failed("a fault".into())),
            _ => panic!("a wait on work that was never flushed"),
        }
    }

    fn finish(&self, _: &QueueId) -> Result<()> {
        unreachable!("the runtime waits on events alone")
    }

    fn status(&self, &event: &CommandId) -> Result<Status> {
        let mut engine = self.engine.lock().unwrap();
        step(&mut engine, event);
        Ok(engine.status(event))
    }
}
