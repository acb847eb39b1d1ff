//! A scenario with the place that it came from.

use inflight_model::{Api, Contract, Malformed, Rule};
use inflight_scenario::{Plan, Scenario, Unfit};
use std::{borrow::Cow, fmt, path::Path, sync::Arc};
use strum::IntoEnumIterator;

/// The plan under the full contract, which is kept since a large one takes long to make.
type FullPlan<'a> = Option<Plan<'a>>;

self_cell::self_cell!(
    struct Planned {
        owner: Scenario,
        #[covariant]
        dependent: FullPlan,
    }
);

/// A scenario that cannot race or deadlock by itself. Cheap to clone.
#[derive(Clone)]
pub struct Case {
    origin: Arc<str>,
    text: Arc<str>,
    planned: Arc<Planned>,
}

impl Case {
    /// Reads a scenario, and refuses one that no device could run.
    pub fn new(origin: &str, text: &str) -> Result<Self, Unfit> {
        let planned = Planned::try_new(text.parse()?, |scenario| {
            let fits = |api: Api| Plan::new(scenario, &api.contract());
            match fits(Api::Full) {
                // Asking for stamps blocks under the full contract, but not under every other.
                Err(Unfit::Fault {
                    rule: Rule::Deadlock,
                    ..
                }) if Api::iter().any(|api| fits(api).is_ok()) => Ok(None),
                planned => planned.map(Some),
            }
        })?;
        Ok(Self::of(origin, text, planned))
    }

    /// A case whose text has been through [`new`](Self::new) before.
    pub(crate) fn unchecked(origin: &str, text: &str) -> Result<Self, Malformed> {
        Ok(Self::of(
            origin,
            text,
            Planned::new(text.parse()?, |_| None),
        ))
    }

    fn of(origin: &str, text: &str, planned: Planned) -> Self {
        Self {
            origin: origin.into(),
            text: text.into(),
            planned: Arc::new(planned),
        }
    }

    /// Its file's path, or its name in the built-in suite.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Its name, without folder or ending.
    pub fn name(&self) -> &str {
        let stem = Path::new(self.origin()).file_stem();
        stem.and_then(|stem| stem.to_str()).unwrap_or(&self.origin)
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the text says.
    pub fn scenario(&self) -> &Scenario {
        self.planned.borrow_owner()
    }

    pub(crate) fn plan(&self, contract: &Contract) -> Result<Cow<'_, Plan<'_>>, Unfit> {
        match self.planned.borrow_dependent() {
            Some(plan) if *contract == Api::Full.contract() => Ok(Cow::Borrowed(plan)),
            _ => Plan::new(self.scenario(), contract).map(Cow::Owned),
        }
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Case").field(&self.origin).finish()
    }
}
