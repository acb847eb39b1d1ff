//! Keeps one worker at a time on a device.

use super::{Process, Silence};
use crate::{Attempt, Unavailable, memory::Room};
use serde::{Serialize, de::DeserializeOwned};
use std::{fs::File, process::Command, time::Duration};

/// A worker is replaced after a hang, a crash or a failure. One that is killed from outside is
/// replaced once, and then the device is unavailable.
pub(crate) struct Keeper<T> {
    command: Box<dyn FnMut() -> Command + Send>,
    /// The standard output of each worker, if that is not our standard error.
    pub output: Option<File>,
    /// The worker, and what it said once it had opened its device.
    started: Option<(Process, T)>,
}

/// Why there is no answer, through no fault of the driver's calls.
enum Setback {
    Killed(Silence),
    Unavailable(Unavailable),
}

impl From<Silence> for Setback {
    fn from(silence: Silence) -> Self {
        match silence {
            Silence::Killed(_) => Self::Killed(silence),
            _ => Self::Unavailable(silence.into()),
        }
    }
}

impl From<Unavailable> for Setback {
    fn from(error: Unavailable) -> Self {
        Self::Unavailable(error)
    }
}

fn with_second_chance<T>(mut act: impl FnMut() -> Result<T, Setback>) -> Result<T, Unavailable> {
    let ended = match act() {
        Err(Setback::Killed(_)) => act(),
        ended => ended,
    };
    ended.map_err(|setback| match setback {
        Setback::Killed(killed) => killed.into(),
        Setback::Unavailable(error) => error,
    })
}

impl<T: Copy + DeserializeOwned> Keeper<T> {
    pub fn new(command: impl FnMut() -> Command + Send + 'static) -> Self {
        Self {
            command: Box::new(command),
            output: None,
            started: None,
        }
    }

    fn take_or_start(&mut self) -> Result<(Process, T), Setback> {
        if let Some(started) = self.started.take() {
            return Ok(started);
        }
        let mut process = Process::spawn((self.command)(), self.output.as_ref())?;
        let greeting: Result<T, Unavailable> = process.greeting()?;
        Ok((process, greeting?))
    }

    /// Starts a worker if there is none, and gives what it said of its device.
    pub fn prepare(&mut self) -> Result<T, Unavailable> {
        let started = with_second_chance(|| self.take_or_start())?;
        Ok(self.started.insert(started).1)
    }

    /// The answer to a request, or the hang or the crash that the driver is to blame for.
    pub fn ask<A: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        timeout: Duration,
        need: Room,
    ) -> Result<Result<A, Silence>, Unavailable> {
        with_second_chance(|| {
            let (mut process, greeting) = self.take_or_start()?;
            process.send(request);
            match process.receive::<Result<A, Unavailable>>(timeout, need) {
                Err(silence @ (Silence::TimedOut | Silence::Died(_))) => Ok(Err(silence)),
                answer => {
                    let answer = answer??;
                    self.started = Some((process, greeting));
                    Ok(Ok(answer))
                }
            }
        })
    }

    /// Ends the worker if a run has spent it, and at once if its driver hangs.
    pub fn note(&mut self, attempt: &Attempt) {
        if let Some((process, _)) = self.started.take_if(|_| attempt.spent)
            && attempt.stalled
        {
            process.kill();
        }
    }
}
