//! A driver that blocks, hangs or crashes becomes a finding, and the run goes on.

use inflight_differential::{
    Case, Harness, Outcome, Patience, Trial, campaign::Campaign, run_scenario,
};
use inflight_model::{
    Api, Backend, Place, QueueOptions, Rule, Status, Verdict,
    backend::{AnyBackend, Description, Error, KernelFn, Result, Submission},
};
use inflight_report::Layer;
use inflight_sim_backend::{Host, Sim, SimBuffer, SimEvent, SimGate, SimOptions, SimQueue};
use std::{
    process::Command,
    sync::{
        Mutex,
        mpsc::{self, Receiver},
    },
    time::Duration,
};

const HELD: &str =
    "queue q in-order\ngate g\na = q.marker held-by g\nopen g\nflush q\npoll a\nwait a";
const PLAIN: &str = "queue q in-order\nq.marker";
/// Long enough that a loaded machine does not stall a sound call for this long, and then for four times as long.
const TRIAL: Trial = Trial {
    runs: 1,
    keeps_history: false,
    patience: Patience {
        before_opening: Duration::from_millis(80),
        after_opening: Duration::from_millis(80),
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    SubmitBlocks,
    WaitHangs,
    StatusStuck,
    WaitPanics,
    OpenHangs,
    /// Reads complete too soon, and hangs in a wait.
    EarlyThenHangs,
    /// Reads complete too soon, and turns out to have no flush.
    EarlyThenLacks,
    FinishTakes(Duration),
    None,
}

struct Flawed(Sim, Flaw);

impl Backend for Flawed {
    type Queue = SimQueue;
    type Event = SimEvent;
    type Buffer = SimBuffer;
    type Gate = SimGate;
    type Kernel = KernelFn;

    fn describe(&self) -> &Description {
        self.0.describe()
    }
    fn create_queue(&self, options: QueueOptions) -> Result<SimQueue> {
        self.0.create_queue(options)
    }
    fn create_buffer(&self, place: Place, bytes: usize) -> Result<SimBuffer> {
        self.0.create_buffer(place, bytes)
    }
    fn read(&self, buffer: &SimBuffer, offset: usize, into: &mut [u8]) -> Result<()> {
        buffer.read(offset, into)
    }
    fn write(&self, buffer: &SimBuffer, offset: usize, from: &[u8]) -> Result<()> {
        buffer.write(offset, from)
    }
    fn create_gate(&self) -> Result<SimGate> {
        self.0.create_gate()
    }
    fn open_gate(&self, gate: &SimGate) -> Result<()> {
        match self.1 {
            Flaw::OpenHangs => loop {
                std::thread::park()
            },
            _ => self.0.open_gate(gate),
        }
    }
    fn fail_gate(&self, gate: &SimGate) -> Result<()> {
        self.0.fail_gate(gate)
    }
    fn flush(&self, queue: &SimQueue) -> Result<()> {
        if self.1 == Flaw::EarlyThenLacks {
            return Err(Error::Unsupported("flushing".into()));
        }
        self.0.flush(queue)
    }
    fn finish(&self, queue: &SimQueue) -> Result<()> {
        if let Flaw::FinishTakes(time) = self.1 {
            std::thread::sleep(time);
        }
        self.0.finish(queue)
    }
    fn is_empty(&self, queue: &SimQueue) -> Result<bool> {
        self.0.is_empty(queue)
    }

    fn submit(
        &self,
        queue: &SimQueue,
        submission: Submission<'_, Self>,
    ) -> Result<Option<SimEvent>> {
        let event = submission.forward((&self.0, queue), Ok, Ok, Ok, Ok, Ok)?;
        if self.1 == Flaw::SubmitBlocks {
            self.0.finish(queue)?;
        }
        Ok(event)
    }

    fn wait(&self, event: &SimEvent) -> Result<()> {
        match self.1 {
            Flaw::WaitHangs | Flaw::EarlyThenHangs => loop {
                std::thread::park()
            },
            Flaw::WaitPanics => panic!("planted"),
            _ => self.0.wait(event),
        }
    }

    fn status(&self, event: &SimEvent) -> Result<Status> {
        match self.1 {
            Flaw::StatusStuck => Ok(Status::Submitted),
            Flaw::EarlyThenHangs | Flaw::EarlyThenLacks => Ok(Status::Complete),
            _ => self.0.status(event),
        }
    }
}

fn findings(harness: &mut Harness, text: &str) -> Vec<(Rule, Verdict, String)> {
    let attempt = harness
        .examine(&Case::new("test", text).unwrap(), TRIAL)
        .unwrap();
    attempt
        .outcome
        .findings()
        .iter()
        .map(|found| {
            (
                found.report.rule,
                found.report.verdict,
                found.report.summary.clone(),
            )
        })
        .collect()
}

fn check(api: Api, flaw: Flaw, rule: Rule, verdict: Verdict, summary: &str) {
    let options = SimOptions {
        host: Host::Threads,
        ..SimOptions::unhelpful(api.contract())
    };
    let mut harness = Harness::in_process(Layer::Driver, || {
        Ok(AnyBackend::new(Flawed(Sim::new(options), flaw)))
    })
    .unwrap();
    assert_eq!(
        findings(&mut harness, HELD),
        [(rule, verdict, summary.into())]
    );
    assert_eq!(findings(&mut harness, PLAIN), []);
}

#[test]
fn a_submission_that_blocks_is_a_violation_only_where_that_is_promised() {
    let summary = "`a = q.marker held-by g blocked until the gates were opened` (line 3)";
    check(
        Api::Sycl,
        Flaw::SubmitBlocks,
        Rule::SubmitReturns,
        Verdict::Violation,
        summary,
    );
    check(
        Api::Cuda,
        Flaw::SubmitBlocks,
        Rule::SubmitReturns,
        Verdict::NonPortable,
        summary,
    );
}

#[test]
fn a_wait_that_hangs_is_a_violation() {
    check(
        Api::OpenCl,
        Flaw::WaitHangs,
        Rule::WaitDrives,
        Verdict::Violation,
        "`wait a did not end` (line 7)",
    );
}

#[test]
fn a_poll_that_never_ends_is_a_violation() {
    check(
        Api::OpenCl,
        Flaw::StatusStuck,
        Rule::FlushDrives,
        Verdict::Violation,
        "`poll a did not end` (line 6)",
    );
}

#[test]
fn a_backend_that_panics_is_a_violation() {
    check(
        Api::Cuda,
        Flaw::WaitPanics,
        Rule::ValidCallSucceeds,
        Verdict::Violation,
        "`wait a crashed the process: the backend panicked` (line 7)",
    );
}

/// A worker that runs `script` at its first request, and a message for each time that it starts.
fn shell_worker(script: &str) -> (Harness<'static>, Receiver<()>) {
    let script = format!(r#"echo '{{"Ok":["cuda",0,0]}}' >&0; read request; {script}"#);
    let (starts, started) = mpsc::channel();
    let command = move || {
        starts.send(()).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]);
        shell
    };
    (Harness::in_worker(Layer::Driver, command).unwrap(), started)
}

#[test]
fn a_worker_that_dies_is_a_violation_and_is_replaced() {
    let (mut harness, started) = shell_worker("exit 70");
    for _ in 0..2 {
        let summary = "the driver's process died (exit status: 70) during this scenario";
        assert_eq!(
            findings(&mut harness, PLAIN),
            [(Rule::ValidCallSucceeds, Verdict::Violation, summary.into())]
        );
    }
    assert_eq!(started.try_iter().count(), 2);
}

/// The rules that `text` breaks on a device with the first flaw, which has the second if it is
/// opened again, and how often it was opened.
fn rules(flaws: [Flaw; 2], text: &str) -> (Vec<(Rule, Verdict)>, usize) {
    let options = SimOptions {
        host: Host::Threads,
        ..SimOptions::unhelpful(Api::Cuda.contract())
    };
    let mut opened = 0;
    let mut harness = Harness::in_process(Layer::Driver, || {
        opened += 1;
        Ok(AnyBackend::new(Flawed(
            Sim::new(options),
            flaws[usize::from(opened > 1)],
        )))
    })
    .unwrap();
    let found = findings(&mut harness, text).into_iter();
    drop(harness);
    (
        found.map(|(rule, verdict, _)| (rule, verdict)).collect(),
        opened,
    )
}

#[test]
fn a_hang_in_opening_one_gate_is_not_excused_by_the_others() {
    let text = "queue q in-order\ngate a\ngate b\ngate c\nq.marker held-by c\nopen a";
    let (found, _) = rules([Flaw::OpenHangs; 2], text);
    assert_eq!(found, [(Rule::ValidCallSucceeds, Verdict::Violation)]);
}

#[test]
fn a_violation_outlives_a_clean_rerun_and_a_missing_feature() {
    let text =
        "queue q in-order\ngate g\na = q.marker held-by g\nstatus a\nopen g\nflush q\nwait a";
    for flaw in [Flaw::EarlyThenHangs, Flaw::EarlyThenLacks] {
        let (found, _) = rules([flaw, Flaw::None], text);
        assert_eq!(found, [(Rule::DepsBeforeStart, Verdict::Violation)]);
    }
    assert_eq!(rules([Flaw::WaitHangs, Flaw::None], text), (vec![], 2));
}

#[test]
fn a_run_that_is_cut_short_is_no_pass() {
    let open = || {
        Ok(Flawed(
            Sim::new(SimOptions {
                host: Host::Threads,
                ..SimOptions::eager(Api::Cuda.contract())
            }),
            Flaw::EarlyThenLacks,
        ))
    };
    let outcome = run_scenario(&"queue q in-order\nflush q".parse().unwrap(), open).unwrap();
    assert_eq!(outcome, Outcome::CutShort("it needs flushing".into()));
    assert!(!outcome.passed());
}

#[test]
fn an_excused_hang_after_a_failure_on_purpose_is_not_run_again() {
    let options = SimOptions {
        host: Host::Threads,
        ..SimOptions::eager(Api::OpenCl.contract())
    };
    // Each hang spends the device, so a second run would open a second one.
    let opened = std::cell::Cell::new(0);
    let open = || {
        opened.set(opened.get() + 1);
        Ok(AnyBackend::new(Flawed(Sim::new(options), Flaw::WaitHangs)))
    };
    let mut harness = Harness::in_process(Layer::Driver, open).unwrap();
    let found = findings(
        &mut harness,
        "queue q in-order\ngate g\nfail g\na = q.marker held-by g\nwait a",
    );
    assert_eq!(
        (found[0].0, found[0].1, opened.get()),
        (Rule::FailedGateKills, Verdict::NonPortable, 1)
    );
}

#[test]
fn a_worker_that_is_killed_from_outside_is_no_finding() {
    let (mut harness, started) = shell_worker("kill -KILL $$");
    let error = harness
        .examine(&Case::new("test", PLAIN).unwrap(), TRIAL)
        .unwrap_err();
    assert!(error.0.contains("ended from outside"), "{error}");
    assert_eq!(started.try_iter().count(), 2);
}

#[test]
#[ignore = "slow"]
fn slow_a_campaign_minds_a_long_stall_that_does_not_recur_but_not_a_short_one() {
    for (milliseconds, stalls) in [(300, 0), (60_000, 1)] {
        let flaw = Mutex::new(Flaw::FinishTakes(Duration::from_millis(milliseconds)));
        let open = move |_| {
            let options = SimOptions {
                host: Host::Threads,
                ..SimOptions::eager(Api::Cuda.contract())
            };
            let flaw = std::mem::replace(&mut *flaw.lock().unwrap(), Flaw::None);
            Ok(AnyBackend::new(Flawed(Sim::new(options), flaw)))
        };
        let mut campaign = Campaign::new(Harness::seeded(Layer::Driver, open).unwrap(), 1);
        campaign.advance(1).unwrap();
        campaign.conclude(|_| true).unwrap();
        let passed = &campaign.stalls().passed;
        assert_eq!((passed.len(), campaign.causes().len()), (stalls, 0));
        assert!(
            passed
                .iter()
                .all(|case| case.found.report.summary.contains("did not end"))
        );
    }
}
