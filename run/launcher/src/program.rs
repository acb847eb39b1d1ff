//! One run of the program, with all its processes.

use crate::{
    activity::{IdleTimer, Ticker},
    device::Device,
    dpcpp,
    input::Input,
    libraries::Libraries,
    options::Options,
    pipes::{self, Channel, KEPT_OUTPUT, Reader},
    plan::Trial,
    processes,
    supervisor::{Front, Interruption},
};
use anyhow::{Context, bail};
use inflight_intercept::{
    Token,
    channel::{self, Record},
};
use inflight_results::output::aside;
use rustix::process::{Pid, WaitOptions, kill_process, wait};
use signal_hook::consts::SIGCHLD;
use std::{
    collections::{HashSet, VecDeque},
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
    time::{Duration, Instant},
};

/// How long a process that outlives the program has to reach a driver, and how long an interrupted
/// program has to end.
const GRACE: Duration = Duration::from_secs(2);
/// How often the front is asked for signals.
const NAP: Duration = Duration::from_millis(20);

pub struct Program<'a> {
    words: &'a [OsString],
    /// Not under a nested `inflight`, which tests the adapters as they are shipped.
    configures_dpcpp: bool,
    /// Only on the simulated drivers is each access that a watchpoint catches a race.
    has_known: bool,
    patience: u64,
    front: Front,
    libraries: Libraries,
    input: Input,
    /// Gets a byte when a child ends.
    endings: Reader,
    ticker: Ticker,
    runs: usize,
}

/// How a run ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    Interrupted,
    /// It only slept for too long, and was killed.
    Idle,
    /// One of its processes was still using a driver long after the first had ended.
    Outlived,
}

pub struct Run {
    pub token: Token,
    pub ending: Ending,
    /// The end of what it printed, unless that went to this command's own output.
    output: Option<VecDeque<u8>>,
}

impl Run {
    pub fn failure(&self) -> Option<ExitStatus> {
        match self.ending {
            Ending::Exited(status) if !status.success() => Some(status),
            _ => None,
        }
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.ending, Ending::Exited(_))
    }

    pub fn has_passed(&self) -> bool {
        self.has_exited() && self.failure().is_none()
    }

    /// Whether it printed to this command's own output.
    pub fn was_shown(&self) -> bool {
        self.output.is_none()
    }

    /// Copies to standard error what a later run printed.
    pub fn show_output(&mut self) {
        if let Some(mut output) = self.output.take().filter(|output| !output.is_empty()) {
            let last = if output.len() == KEPT_OUTPUT {
                " last"
            } else {
                ""
            };
            aside(format_args!(
                "Under {} the program{last} printed:",
                self.token
            ));
            _ = io::copy(&mut output, &mut io::stderr());
        }
    }
}

impl<'a> Program<'a> {
    pub fn new(options: &Options<'a>, front: Front) -> anyhow::Result<Self> {
        let (endings, writer) = Reader::new()?;
        signal_hook::low_level::pipe::register(SIGCHLD, writer)?;
        Ok(Self {
            words: options.program,
            configures_dpcpp: options.device == Device::Simulated && !options.is_nested(),
            has_known: options.device == Device::Simulated && options.reporting.known.is_some(),
            patience: options.patience.get(),
            front,
            libraries: Libraries::write(options)?,
            input: Input::new().context("cannot read standard input")?,
            endings,
            ticker: Ticker::new(),
            runs: 0,
        })
    }

    /// Runs the program to its end, and passes on each record as it comes. Only the first run prints
    /// to this command's own output.
    pub fn run(&mut self, trial: &Trial, mut take: impl FnMut(Record)) -> anyhow::Result<Run> {
        let mut run = Run {
            token: trial.token.clone(),
            ending: Ending::Interrupted,
            output: None,
        };
        if self.interruption().is_some() {
            return Ok(run);
        }
        let path = self
            .libraries
            .folder()
            .join(format!("channel-{}", self.runs));
        let mut channel = Channel::new(path).context("cannot make a pipe in TMPDIR")?;
        let mut held = Some(channel.hold_open()?);
        let (child, mut output) = self.start(trial, &channel)?;
        let (mut exited, mut interrupted, mut told) = (None, None, HashSet::new());
        let has_terminal = output.is_none() && matches!(self.input, Input::Terminal);
        // A call that is stuck is ended by its library, which can say why.
        let mut idle = IdleTimer::new(self.patience.saturating_add(GRACE.as_secs()), has_terminal);
        self.ticker.start_run();
        run.ending = loop {
            self.endings.read(0);
            let has_children = reap(child, &mut exited);
            // Closing is then left to the drivers.
            drop(held.take_if(|_| exited.is_some()));
            output.as_mut().map(|output| output.read(KEPT_OUTPUT));
            let may_be_more = channel.read(|record| {
                idle.restart();
                self.ticker.note(&record);
                take(record);
            });
            self.ticker.tick(self.runs, &trial.token);
            match (self.interruption(), exited) {
                (Some(Interruption::Killed), _) => break Ending::Interrupted,
                (Some(interruption), _) => {
                    let since = interrupted.get_or_insert_with(Instant::now);
                    if !has_children || since.elapsed() > GRACE {
                        break Ending::Interrupted;
                    }
                    if let Interruption::Signalled(signal) = interruption {
                        let untold = processes::children().filter(|&pid| told.insert(pid));
                        untold.for_each(|pid| _ = kill_process(pid, signal));
                    }
                }
                (None, Some((status, since))) => {
                    if channel.reader.is_closed && (!has_children || since.elapsed() > GRACE) {
                        break Ending::Exited(status);
                    }
                    if since.elapsed().saturating_sub(GRACE).as_secs() >= self.patience {
                        break Ending::Outlived;
                    }
                }
                (None, None) if idle.has_run_out() => break Ending::Idle,
                (None, None) => {}
            }
            if !may_be_more {
                let readers = [&self.endings, &channel.reader].into_iter();
                pipes::await_any(readers.chain(&output), NAP);
            }
        };
        if !run.has_exited() {
            processes::end_descendants();
            while channel.read(&mut take) {}
        } else if !channel.reader.bytes.is_empty() {
            bail!("a process of the program was killed while its driver was reporting");
        }
        if let Some(error) = self.input.failure() {
            bail!("cannot keep standard input in TMPDIR for later runs: {error}");
        }
        run.output = output.map(|output| output.bytes);
        Ok(run)
    }

    fn interruption(&self) -> Option<Interruption> {
        self.front.interruption(self.libraries.folder())
    }

    fn start(&mut self, trial: &Trial, channel: &Channel) -> anyhow::Result<(Pid, Option<Reader>)> {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .env(channel::CHANNEL_VARIABLE, &channel.path)
            .env(channel::SCHEDULE_VARIABLE, trial.token.to_string())
            .env_remove(channel::WHOLE_PAGES_VARIABLE)
            .env(channel::PATIENCE_VARIABLE, self.patience.to_string())
            .envs((!trial.watches_bytes).then_some((channel::WHOLE_PAGES_VARIABLE, "1")))
            .env_remove(channel::KNOWN_VARIABLE)
            .envs(self.has_known.then_some((channel::KNOWN_VARIABLE, "1")))
            .stdin(self.input.rewind()?);
        self.libraries.offer_to(&mut command);
        if self.configures_dpcpp {
            dpcpp::configure(&mut command);
        }
        self.front.group.adopt(&mut command);
        let mut output = None;
        if self.runs > 0 {
            let (reader, writer) = Reader::new()?;
            command.stdout(writer.try_clone()?).stderr(writer);
            output = Some(reader);
        }
        self.runs += 1;
        let mut child =
            (command.spawn()).with_context(|| format!("cannot run {}", self.words[0].display()))?;
        self.input.feed(&mut child);
        Ok((Pid::from_child(&child), output))
    }
}

/// Waits for the children that have ended, notes how and when `first` did, and says whether any are left.
fn reap(first: Pid, exited: &mut Option<(ExitStatus, Instant)>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == first => {
                *exited = Some((ExitStatus::from_raw(status.as_raw()), Instant::now()));
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}
