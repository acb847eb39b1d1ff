//! Saved events, as JSON Lines: a header, and then one event a line.

use crate::{Conflict, Detector, Event, InvalidEvent};
use inflight_model::Api;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, BufRead, Write};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    trace: u32,
    contract: Api,
}

/// The events of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace<L> {
    /// The API whose contract it ran under.
    pub api: Api,
    /// Its events.
    pub events: Vec<Event<L>>,
}

/// Why a saved trace was refused.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    /// It is not a header and events in JSON.
    #[error("the trace cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    /// It has a version of the format that this release does not know.
    #[error("the trace has version {0}, and this release reads version {VERSION}")]
    Version(u32),
}

impl<L: DeserializeOwned + Clone> Trace<L> {
    /// Reads what a [`TraceWriter`] wrote.
    pub fn read(from: impl BufRead) -> Result<Self, TraceError> {
        let mut json = serde_json::Deserializer::from_reader(from);
        let header = Header::deserialize(&mut json)?;
        if header.trace != VERSION {
            return Err(TraceError::Version(header.trace));
        }
        Ok(Self {
            api: header.contract,
            events: json.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// All that the detector finds in it.
    pub fn conflicts(self) -> Result<Vec<Conflict<L>>, InvalidEvent> {
        let mut detector = Detector::new(self.api.contract());
        self.events
            .into_iter()
            .try_for_each(|event| detector.apply(event))?;
        Ok(detector.conflicts().collect())
    }
}

/// Saves events as they happen.
#[derive(Debug)]
pub struct TraceWriter<W>(W);

impl<W: Write> TraceWriter<W> {
    /// Begins the trace of a run under the contract of `api`.
    pub fn new(to: W, api: Api) -> io::Result<Self> {
        let mut writer = Self(to);
        writer.line(&Header {
            trace: VERSION,
            contract: api,
        })?;
        Ok(writer)
    }

    /// Adds an event, in one write.
    pub fn write<L: Serialize>(&mut self, event: &Event<L>) -> io::Result<()> {
        self.line(event)
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.0.write_all(&line)
    }
}
