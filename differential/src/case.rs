//! A scenario with the place that it came from.

use inflight_model::{Api, Contract, Malformed, Rule};
use inflight_scenario::{Plan, Scenario, Unfit};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::{
    borrow::Cow,
    fmt,
    path::Path,
    sync::{Arc, OnceLock},
};
use strum::IntoEnumIterator;

struct Source {
    origin: String,
    /// Printed on demand, for a generated scenario.
    text: OnceLock<String>,
    scenario: Scenario,
}

/// The plan under one contract, which is kept since a large one takes long to make.
type KeptPlan<'a> = Option<(Contract, Plan<'a>)>;

self_cell::self_cell!(
    struct Planned {
        owner: Arc<Source>,
        #[covariant]
        dependent: KeptPlan,
    }
);

/// A scenario that cannot race or deadlock by itself. Cheap to clone, and serialised as its text.
#[derive(Clone)]
pub struct Case(Arc<Planned>);

impl Case {
    /// Reads a scenario, and refuses one that no device could run.
    pub fn new(origin: &str, text: &str) -> Result<Self, Unfit> {
        let case = Self::unchecked(origin, text)?;
        match case.planned_for(&Api::Full.contract()) {
            // Asking for stamps blocks under the full contract, but not under every other.
            Err(Unfit::Fault {
                rule: Rule::Deadlock,
                ..
            }) if Api::iter().any(|api| case.plan(&api.contract()).is_ok()) => Ok(case),
            planned => planned,
        }
    }

    /// A case whose text has been through [`new`](Self::new) before.
    pub(crate) fn unchecked(origin: &str, text: &str) -> Result<Self, Malformed> {
        Ok(Self::of(origin, text.to_owned().into(), text.parse()?))
    }

    fn of(origin: &str, text: OnceLock<String>, scenario: Scenario) -> Self {
        let source = Source {
            origin: origin.into(),
            text,
            scenario,
        };
        Self(Arc::new(Planned::new(Arc::new(source), |_| None)))
    }

    /// Its file's path, or its name in the built-in suite.
    pub fn origin(&self) -> &str {
        &self.0.borrow_owner().origin
    }

    /// Its name, without folder or ending.
    pub fn name(&self) -> &str {
        let stem = Path::new(self.origin()).file_stem();
        stem.and_then(|stem| stem.to_str()).unwrap_or(self.origin())
    }

    /// Its text.
    pub fn text(&self) -> &str {
        (self.0.borrow_owner().text).get_or_init(|| self.scenario().to_string())
    }

    /// What the text says.
    pub fn scenario(&self) -> &Scenario {
        &self.0.borrow_owner().scenario
    }

    /// The same case, with its plan under `contract` made once and for all.
    pub(crate) fn planned_for(&self, contract: &Contract) -> Result<Self, Unfit> {
        if matches!(self.0.borrow_dependent(), Some((own, _)) if own == contract) {
            return Ok(self.clone());
        }
        let planned = Planned::try_new(self.0.borrow_owner().clone(), |source| {
            Plan::new(&source.scenario, contract).map(|plan| Some((*contract, plan)))
        });
        planned.map(Arc::new).map(Self)
    }

    pub(crate) fn plan(&self, contract: &Contract) -> Result<Cow<'_, Plan<'_>>, Unfit> {
        match self.0.borrow_dependent() {
            Some((own, plan)) if own == contract => Ok(Cow::Borrowed(plan)),
            _ => Plan::new(self.scenario(), contract).map(Cow::Owned),
        }
    }

    /// The case of a scenario that is fit by construction, and has its lines numbered.
    pub(crate) fn generated(scenario: Scenario) -> Self {
        Self::of("", OnceLock::new(), scenario)
    }
}

impl Serialize for Case {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.text())
    }
}

impl<'de> Deserialize<'de> for Case {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::unchecked("", &String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Case").field(&self.origin()).finish()
    }
}
