//! Scenarios that run in a worker: both ends of that exchange.

use super::{Keeper, listen, send};
use crate::{Attempt, Case, Patience, Subject, Unavailable, memory::Room};
use inflight_model::Contract;
use inflight_report::Layer;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, io, process::Command};

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    text: Cow<'a, str>,
    patience: Patience,
}

/// The life of a worker that answers a [`Remote`], once it has opened its device or failed to.
pub fn serve<S: Subject>(open: impl FnOnce() -> Result<S, Unavailable>) -> io::Result<()> {
    let (requests, socket) = listen::<Request>()?;
    let subject = open();
    send(&socket, &subject.as_ref().map(drop))?;
    let Ok(mut subject) = subject else {
        return Ok(());
    };
    for Request { text, patience } in requests {
        let case = Case::unchecked("", &text).map_err(|error| Unavailable(error.to_string()));
        let answer = case.and_then(|case| subject.attempt(&case, patience));
        // Only a parent that has gone takes no answer, and then there is nobody to tell.
        if send(&socket, &answer).is_err() {
            break;
        }
    }
    Ok(())
}

/// A device in a long-lived worker, which is replaced after a hang, a crash or a failure.
pub struct Remote {
    contract: Contract,
    layer: Layer,
    keeper: Keeper<()>,
}

impl Remote {
    /// The device that `command` [`serve`]s. A crash is judged by `contract` and blamed on `layer`.
    pub fn new(
        contract: Contract,
        layer: Layer,
        command: impl FnMut() -> Command + Send + 'static,
    ) -> Self {
        Self {
            contract,
            layer,
            keeper: Keeper::new(command),
        }
    }
}

impl Subject for Remote {
    fn attempt(&mut self, case: &Case, patience: Patience) -> Result<Attempt, Unavailable> {
        let (text, scenario) = (case.text().into(), case.scenario());
        let work = Patience::allowance(scenario).saturating_mul(2);
        let limit = patience.of_a_process().saturating_add(work);
        let (request, need) = (Request { text, patience }, Room::needed_by(scenario));
        let attempt = (self.keeper.ask(&request, limit, need)?).unwrap_or_else(|silence| {
            Attempt::of_silence(&silence, scenario, &self.contract, self.layer)
        });
        self.keeper.note(&attempt);
        Ok(attempt)
    }
}
