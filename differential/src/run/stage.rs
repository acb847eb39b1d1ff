//! The life of one run: its handles, its threads and its timers.

mod callbacks;
mod crew;
mod step;
mod submit;

use super::session::{Origin, Session};
use callbacks::Callbacks;
use crew::{Crew, spawn};
use inflight_model::{
    Backend, QueueId, Target, ThreadId,
    backend::{AnyHandle, Error, Recording},
    history::{Call, Stalled, Trouble},
};
use inflight_scenario::{Action, Form, Plan, blocks};
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use std::{
    ops::Range,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread::Scope,
};

/// Handles that several threads use and one may release.
struct Handles<T>(Vec<RwLock<Option<T>>>);

impl<T> Handles<T> {
    fn new(count: usize) -> Self {
        Self((0..count).map(|_| RwLock::new(None)).collect())
    }

    #[inline]
    fn get(&self, at: usize) -> Result<MappedRwLockReadGuard<'_, T>, Error> {
        RwLockReadGuard::try_map(self.0[at].read_recursive(), Option::as_ref)
            .map_err(|_| no_handle())
    }

    #[inline]
    fn replace(&self, at: usize, handle: Option<T>) -> Option<T> {
        std::mem::replace(&mut self.0[at].write(), handle)
    }
}

fn no_handle() -> Error {
    Error::Misuse("the submission returned no event".into())
}

/// Room for a copy of a buffer's bytes, which the host may well not have.
fn room(bytes: usize) -> Result<Vec<u8>, Error> {
    bytemuck::try_zeroed_vec(bytes)
        .map_err(|()| Error::Unsupported(format!("a copy of {bytes} bytes in the host's memory")))
}

/// Events are released first, then queues, then the buffers that they used.
struct Stage<'a> {
    session: &'a Arc<Session>,
    plan: &'a Plan<'a>,
    events: Handles<AnyHandle>,
    graphs: Handles<Recording>,
    queues: Handles<AnyHandle>,
    buffers: Handles<Arc<AnyHandle>>,
    timers: AtomicUsize,
    callbacks: Callbacks,
    /// Whether each command's submission is in the history, so that another thread may use its event.
    submitted: Vec<AtomicBool>,
}

const MAIN: Origin = Origin {
    thread: Some(ThreadId::MAIN),
    step: None,
};

pub(super) fn perform(session: &Arc<Session>, plan: &Plan) {
    let scenario = plan.scenario();
    let stage = Stage {
        session,
        plan,
        events: Handles::new(scenario.commands.len()),
        queues: Handles::new(scenario.queues.len()),
        buffers: Handles::new(scenario.buffers.len()),
        timers: AtomicUsize::new(0),
        graphs: Handles::new(scenario.graphs.len()),
        callbacks: Callbacks::default(),
        submitted: scenario
            .commands
            .iter()
            .map(|_| AtomicBool::new(false))
            .collect(),
    };
    if let Err(error) = stage.set_up() {
        stage.cut_short(MAIN, Stalled::Other, error);
    }
    if session.is_virtual() {
        (0..plan.steps().len()).for_each(|at| stage.take(at, None));
    } else {
        std::thread::scope(|scope| stage.take_on_threads(scope));
    }
    if session.is_cut_short.load(Ordering::SeqCst) {
        stage.drain();
    }
    session.begin(ThreadId::MAIN, Some((MAIN, Stalled::Other)));
}

impl<'a> Stage<'a> {
    fn set_up(&self) -> Result<(), Error> {
        let (session, scenario) = (self.session, self.plan.scenario());
        let next_call = || session.begin(ThreadId::MAIN, Some((MAIN, Stalled::Other)));
        for (at, queue) in scenario.queues.iter().enumerate() {
            next_call();
            let begin = session.now();
            self.queues.replace(
                at,
                Some(session.backend.create_queue_as(queue.options, queue.kind)?),
            );
            session.record(
                MAIN,
                begin,
                Call::Queue {
                    id: QueueId::at(at),
                    order: queue.options.order,
                    profiling: queue.options.profiling,
                },
            );
        }
        static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 1 << 20]);
        for (at, buffer) in scenario.buffers.iter().enumerate() {
            next_call();
            let handle = session.backend.create_buffer(buffer.place, buffer.bytes)?;
            for start in (0..buffer.bytes).step_by(ZEROS.len()) {
                let length = ZEROS.len().min(buffer.bytes - start);
                session.backend.write(&handle, start, &ZEROS[..length])?;
            }
            self.buffers.replace(at, Some(Arc::new(handle)));
        }
        for (at, graph) in scenario.graphs.iter().enumerate() {
            next_call();
            self.graphs.replace(at, Some(self.record(graph)?));
        }
        let gates = scenario
            .gates
            .iter()
            .map(|_| Ok((session.backend.create_gate()?, AtomicBool::new(false))))
            .collect::<Result<_, Error>>()?;
        session.gates.get_or_init(|| gates);
        Ok(())
    }

    fn take_on_threads<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let take_part = move |thread, steps: Range<usize>| {
            for at in steps.filter(|&at| self.plan.steps()[at].thread == thread) {
                self.take(at, Some(scope));
            }
            self.session.begin(thread, None);
        };
        let (mut crew, mut first) = (Crew::default(), 0);
        for block in blocks(self.plan.steps()) {
            let steps = first..first + block.len();
            first = steps.end;
            if self.session.is_cut_short.load(Ordering::Relaxed) {
                break;
            } else if block[0].thread == ThreadId::MAIN {
                take_part(ThreadId::MAIN, steps);
                continue;
            }
            let threads = block.iter().map(|step| step.thread).collect();
            match crew.take_together(threads, steps, scope, take_part) {
                Ok(false) => {}
                // The scope passes the panic on.
                Ok(true) => self.session.is_cut_short.store(true, Ordering::SeqCst),
                Err(error) => self.cut_short(MAIN, Stalled::Other, error),
            }
        }
        (self.session).begin(ThreadId::MAIN, Some((MAIN, Stalled::Other)));
    }

    /// Takes the plan's step at this position. With no scope for timers, time is virtual.
    #[inline]
    fn take<'s>(&'s self, at: usize, timers: Option<&'s Scope<'s, '_>>) {
        if self.session.is_cut_short.load(Ordering::Relaxed) {
            return;
        }
        let step = &self.plan.steps()[at];
        let origin = Origin {
            thread: Some(step.thread),
            step: Some(at),
        };
        let stalled = match step.action {
            Action::Submit(id) => match self.plan.scenario().command(id) {
                command if command.form == Form::Blocking => {
                    Stalled::Wait(Target::Queue(command.queue))
                }
                _ => Stalled::Submit,
            },
            Action::AwaitCallback(id) => Stalled::Callback(id),
            Action::Wait(target) => Stalled::Wait(target),
            Action::Stamps(id) if self.session.backend.describe().contract.stamps_block => {
                Stalled::Wait(Target::Event(id))
            }
            Action::Poll(target) => Stalled::Poll(target),
            _ => Stalled::Other,
        };
        self.session.begin(step.thread, Some((origin, stalled)));
        if let Err(error) = self.act(origin, at, timers) {
            self.cut_short(origin, stalled, error);
        }
    }

    /// Records why the run cannot go on, and frees the threads that wait behind gates.
    fn cut_short(&self, origin: Origin, stalled: Stalled, error: Error) {
        self.session.is_cut_short.store(true, Ordering::SeqCst);
        let action = origin.step.map(|at| self.plan.steps()[at].action);
        let is_zero_bytes = matches!(action, Some(Action::Submit(id)) if self.plan.scenario().command(id).op.is_zero_bytes());
        let trouble = match error {
            Error::Lacks(_) | Error::Unsupported(_) => {
                self.session.note_lack(&error);
                None
            }
            Error::WouldHang => Some(Trouble::Hung(stalled)),
            Error::Failed(why) => Some(Trouble::Failed(why)),
            _ if is_zero_bytes => Some(Trouble::RefusedZeroBytes(error.to_string())),
            _ => Some(Trouble::Refused(error.to_string())),
        };
        if let Some(trouble) = trouble {
            self.session.record_trouble(origin, trouble);
        }
        self.session.open_all();
    }

    /// Lets the work of a run that was cut short end before its buffers go.
    fn drain(&self) {
        self.session.open_all();
        let queues = || {
            (0..self.queues.0.len())
                .filter_map(|at| Some((QueueId::at(at), self.queues.get(at).ok()?)))
        };
        // The run has its finding already, so these answers add nothing.
        for (id, queue) in queues() {
            let begin = self.session.now();
            _ = self.session.backend.flush(&queue);
            self.session.record(MAIN, begin, Call::Flush(id));
        }
        for (id, queue) in queues() {
            self.session.begin(
                ThreadId::MAIN,
                Some((MAIN, Stalled::Wait(Target::Queue(id)))),
            );
            _ = self.session.backend.finish(&queue);
        }
    }
}
