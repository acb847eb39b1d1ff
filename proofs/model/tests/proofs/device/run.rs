//! Runs a program on the simulated device, behind at most one fault that breaks a given rule.

use super::{Command, Ending, Job, Program};
use crate::machine::program::members;
use inflight_model::{
    Backend, Feature, Hold, Nanos, Order, Place, QueueOptions, Rule, Span, Stamps, Status,
    backend::{AsyncError, Callback, Error, Event, Mix, Result, Submission, Work},
};
use inflight_sim_backend::{Fault, Sim, SimBuffer, SimEvent, SimOptions, SimQueue};
use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

/// What the host saw of one command.
#[derive(Debug)]
pub struct Seen {
    /// The device's clock before and after the submission.
    pub call: [Nanos; 2],
    /// The answers once the program has ended, if it still has the event.
    pub status: Option<Result<Status>>,
    pub stamps: Option<Result<Stamps>>,
    pub output: u8,
    /// For each call of its callback, whether the gate was still closed.
    pub calls: Arc<Mutex<Vec<bool>>>,
}

#[derive(Debug, Default)]
pub struct Observed {
    pub commands: Vec<Seen>,
    /// The first command's stamps while its gate was shut.
    pub early_stamps: Option<Result<Stamps>>,
    /// Each error that was delivered, with its queue.
    pub errors: Vec<(usize, AsyncError)>,
    pub end: Nanos,
    /// The error that cut the run short, and the job that was being submitted.
    pub refusal: Option<(Error, Option<Job>)>,
}

struct Host<'a> {
    sim: Sim,
    program: &'a Program,
    planted: Option<Rule>,
    submitting: Option<Job>,
    observed: Observed,
}

pub fn run(mut options: SimOptions, program: &Program, planted: Option<Rule>) -> Observed {
    options.fault = match (planted, program.commands[0].job) {
        (Some(Rule::ValidCallSucceeds), _) | (Some(Rule::ZeroBytesAccepted), Job::EmptyCopy) => {
            Some(Fault::RefuseSubmission(0))
        }
        (Some(Rule::ThrowCompletes), Job::Thrower) => Some(Fault::FailCommand(0)),
        _ => None,
    };
    let mut host = Host {
        sim: Sim::new(options),
        program,
        planted,
        submitting: None,
        observed: Observed::default(),
    };
    host.observed.refusal = host.run().err().map(|error| (error, host.submitting));
    host.observed
}

impl Host<'_> {
    fn breaks(&self, rule: Rule) -> bool {
        self.planted == Some(rule)
    }

    fn now(&self) -> Nanos {
        self.sim.virtual_now();
        self.sim.device_time().unwrap().unwrap()
    }

    fn queue(&self, order: Order) -> Result<SimQueue> {
        let profiling = self.program.profiling || self.breaks(Rule::ProfilingOptIn);
        self.sim.create_queue(QueueOptions { order, profiling })
    }

    fn stamps(&self, event: &SimEvent) -> Result<Stamps> {
        let mut stamps = self.sim.stamps(event)?;
        match self.planted {
            Some(Rule::StampsOrdered) => std::mem::swap(&mut stamps.start, &mut stamps.end),
            Some(Rule::SubmitInCall) => stamps.submit = Some(stamps.start),
            Some(Rule::OneTimebase) => stamps.end = stamps.end + Nanos::millis(1),
            Some(Rule::StampsKeepPace) => {
                stamps.end = stamps.start + Nanos(83 * (stamps.end - stamps.start).0)
            }
            _ => {}
        }
        Ok(stamps)
    }

    fn work<'a>(&self, at: usize, buffers: &'a [SimBuffer]) -> Work<'a, Sim> {
        let Command { job, after, .. } = self.program.commands[at];
        let span = |at: usize, bytes| Span::new(&buffers[at], bytes);
        match job {
            Job::Kernel if self.breaks(Rule::DropKeepsWork) => Work::Marker,
            Job::Kernel => Work::Mix(Mix {
                input: members(after).last().map(|id| span(id.index(), 0..1)),
                output: Some(span(at, 0..1)),
                salt: at as u8 + 1,
                faults: false,
            }),
            Job::EmptyCopy => Work::Copy {
                from: span(at, 0..0),
                to: span(at, 1..1),
            },
            Job::HostTask => Work::HostTask(Box::new(|| Ok(()))),
            Job::Thrower => Work::HostTask(Box::new(move || Err(AsyncError(at.to_string())))),
        }
    }

    fn run(&mut self) -> Result<()> {
        let (program, contract) = (self.program, self.sim.describe().contract);
        let second = match contract.has(Feature::OutOfOrder) {
            true => Order::OutOfOrder,
            false => Order::InOrder,
        };
        let mut queues = vec![self.queue(Order::InOrder)?, self.queue(second)?];
        let (gate, mut buffers, mut events) = (self.sim.create_gate()?, Vec::new(), Vec::new());
        let is_closed = Arc::new(AtomicBool::new(true));
        for (at, command) in program.commands.iter().enumerate() {
            buffers.push(self.sim.create_buffer(Place::Device, 1)?);
            self.sim.write(&buffers[at], 0, &[0])?;
            let forgets = self.breaks(Rule::WaitSnapshots) || self.breaks(Rule::StampsFollowDeps);
            let after = members(command.after).filter(|_| !forgets);
            let after: Vec<&SimEvent> = after.map(|id| &events[id.index()]).collect();
            let submission = Submission {
                after: &after,
                hold: (at == 0 && program.is_held).then_some(Hold::Before(&gate)),
                ..Submission::new(self.work(at, &buffers))
            };
            self.submitting = Some(command.job);
            let before = self.now();
            events.extend(self.sim.submit(&queues[command.queue], submission)?);
            if self.breaks(Rule::SubmitReturns) {
                self.sim.wait(&events[at])?;
            }
            self.submitting = None;
            let calls = Arc::new(Mutex::new(Vec::new()));
            if contract.has(Feature::Callbacks) {
                let (calls, is_closed) = (calls.clone(), is_closed.clone());
                let callback: Callback =
                    Arc::new(move |_| calls.lock().unwrap().push(is_closed.load(SeqCst)));
                if self.breaks(Rule::CallbackNotEarly) {
                    callback(Status::Complete);
                } else if !self.breaks(Rule::CallbackOnce) {
                    self.sim.on_finish(&events[at], callback)?;
                }
            }
            self.observed.commands.push(Seen {
                call: [before, self.now()],
                status: None,
                stamps: None,
                output: 0,
                calls,
            });
            self.sim.flush(&queues[command.queue])?;
        }
        if program.is_held && program.profiling {
            if self.breaks(Rule::StampsWhenReady) {
                is_closed.store(false, SeqCst);
                self.sim.open_gate(&gate)?;
            }
            self.observed.early_stamps = Some(self.stamps(&events[0]));
        }
        is_closed.store(false, SeqCst);
        self.sim.open_gate(&gate)?;
        self.end(&mut queues, &mut events)?;

        for (at, buffer) in buffers.iter().enumerate() {
            let mut output = [0];
            self.sim.read(buffer, 0, &mut output)?;
            self.observed.commands[at].output = output[0];
        }
        for (at, event) in events.iter().enumerate() {
            self.observed.commands[at].status = Some(self.sim.status(event));
            self.observed.commands[at].stamps = Some(self.stamps(event));
        }
        for at in (0..2 * queues.len()).filter(|_| contract.has(Feature::AsyncErrors)) {
            let asked = (at + usize::from(self.breaks(Rule::ErrorRouting))) % 2;
            let copies = 1 + usize::from(self.breaks(Rule::ErrorOnce));
            for error in self.sim.take_errors(&queues[asked])? {
                self.observed.errors.extend(vec![(at % 2, error); copies]);
            }
        }
        self.observed.end = self.now();
        Ok(())
    }

    /// A wait that reports failed work has still returned, and the statuses will tell.
    fn end(&self, queues: &mut Vec<SimQueue>, events: &mut Vec<SimEvent>) -> Result<()> {
        let sim = &self.sim;
        let ended = match self.program.ending {
            _ if self.breaks(Rule::WaitPublishes) || self.breaks(Rule::EmptyPublishes) => Ok(()),
            Ending::WaitOnEvents => events.iter().try_for_each(|event| sim.wait(event)),
            Ending::WaitOnQueues => queues.iter().try_for_each(|queue| sim.finish(queue)),
            Ending::PollUntilEmpty => queues.iter().try_for_each(|queue| {
                let mut answers = (0..100).map(|_| sim.is_empty(queue));
                let answer = answers.find(|answer| *answer != Ok(false));
                answer.unwrap_or(Err(Error::WouldHang)).map(drop)
            }),
            Ending::DropAll => {
                let (idle, after) = (self.queue(Order::InOrder)?, Vec::from_iter(&*events));
                let marker = Submission {
                    after: &after,
                    ..Submission::new(Work::Marker)
                };
                sim.submit(&idle, marker)?;
                events.clear();
                queues.clear();
                sim.finish(&idle)
            }
            Ending::RecordAgain => {
                let (idle, last) = (self.queue(Order::InOrder)?, events.pop());
                for event in events.drain(..) {
                    let marker = Submission {
                        event: Event::Reuse(event),
                        ..Submission::new(Work::Marker)
                    };
                    sim.submit(&idle, marker)?;
                }
                queues.clear();
                last.map_or(Ok(()), |last| sim.wait(&last))
            }
        };
        ended.or_else(|error| matches!(error, Error::Failed(_)).then_some(()).ok_or(error))
    }
}
