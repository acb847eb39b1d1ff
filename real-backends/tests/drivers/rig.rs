//! An opened device, and short ways to use it.

use inflight_model::backend::{AnyBackend, AnyHandle, Mix, Submission, Work};
use inflight_model::{Api, Backend, Hold, Order, Place, QueueOptions, Span, Status};
use parking_lot::{Mutex, MutexGuard};
use std::{ops::Deref, thread, time::Duration};

/// A gate in one test would stall the frees and host tasks of another.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Rig {
    backend: AnyBackend,
    pub api: Api,
    pub index: usize,
    _turn: MutexGuard<'static, ()>,
}

impl Deref for Rig {
    type Target = AnyBackend;
    fn deref(&self) -> &AnyBackend {
        &self.backend
    }
}

impl Rig {
    pub fn open(api: Api, name: &str) -> Self {
        let _turn = ONE_AT_A_TIME.lock();
        let names = inflight_real_backends::names(api).unwrap();
        let index = names.iter().position(|found| found.contains(name));
        let index = index.unwrap_or_else(|| panic!("no {name} among {names:?}"));
        let backend = inflight_real_backends::open(api, index).unwrap();
        Self {
            backend,
            api,
            index,
            _turn,
        }
    }

    pub fn queue(&self) -> AnyHandle {
        self.create_queue(QueueOptions::default()).unwrap()
    }

    pub fn profiling_queue(&self) -> AnyHandle {
        self.create_queue(QueueOptions {
            order: Order::InOrder,
            profiling: true,
        })
        .unwrap()
    }

    pub fn buffer(&self, place: Place, bytes: &[u8]) -> AnyHandle {
        let buffer = self.create_buffer(place, bytes.len()).unwrap();
        self.write(&buffer, 0, bytes).unwrap();
        buffer
    }

    pub fn bytes(&self, buffer: &AnyHandle, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.read(buffer, 0, &mut bytes).unwrap();
        bytes
    }

    /// Submits and flushes.
    pub fn start(
        &self,
        queue: &AnyHandle,
        work: Work<'_, AnyBackend>,
        after: &[&AnyHandle],
        hold: Option<Hold<&AnyHandle>>,
    ) -> AnyHandle {
        let submission = Submission {
            after,
            hold,
            ..Submission::new(work)
        };
        let event = self.submit(queue, submission).unwrap().unwrap();
        self.flush(queue).unwrap();
        event
    }

    /// Gives wrongly released commands time to finish, and checks that none has.
    #[track_caller]
    pub fn assert_held(&self, events: &[&AnyHandle]) {
        thread::sleep(Duration::from_millis(30));
        for event in events {
            assert!(matches!(
                self.status(event),
                Ok(Status::Submitted | Status::Running)
            ));
        }
    }
}

/// The built-in kernel on the first `len` bytes of `output`.
pub fn mix(output: &AnyHandle, len: usize, salt: u8) -> Work<'_, AnyBackend> {
    Work::Mix(Mix {
        input: None,
        output: Some(Span::new(output, 0..len)),
        salt,
        faults: false,
    })
}

/// What [`mix`] with each salt in turn makes of `len` zeros.
pub fn mixed(len: usize, salts: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; len];
    salts
        .iter()
        .for_each(|salt| inflight_model::mix(&mut bytes, &[], *salt));
    bytes
}

/// A copy of the first `len` bytes.
pub fn copy<'a>(from: &'a AnyHandle, to: &'a AnyHandle, len: usize) -> Work<'a, AnyBackend> {
    Work::Copy {
        from: Span::new(from, 0..len),
        to: Span::new(to, 0..len),
    }
}
