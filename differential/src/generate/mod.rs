//! Generates scenarios that are valid, race-free and deadlock-free by construction.

mod builder;
mod commands;
mod ingredient;
mod mix;
mod moves;
mod random;

pub(crate) use commands::EMPTY_KERNEL;
pub(crate) use ingredient::LONG_SLEEP;
pub use ingredient::{Ingredient, Ingredients};

use crate::shrink::Shrinker;
use inflight_model::{Contract, Feature};
use inflight_scenario::Scenario;
use proptest::{
    prelude::Rng,
    strategy::{NewTree, Strategy},
    test_runner::TestRunner,
};

/// A proptest strategy for the scenarios that are fit to run under one contract. A failing one
/// shrinks only to others that are fit.
#[derive(Clone, Copy, Debug)]
pub struct Scenarios {
    contract: Contract,
    allowed: Ingredients,
}

impl Scenarios {
    /// Scenarios over all that `contract` can do with the required methods of a backend.
    pub fn new(contract: Contract) -> Self {
        Self {
            contract,
            allowed: Ingredient::within(&contract.without(Feature::DRIVER_CALLS)),
        }
    }

    /// Scenarios over all that `contract` can do, with callbacks, mappings, graphs and the other
    /// calls of [`Feature::DRIVER_CALLS`].
    pub fn with_driver_calls(contract: Contract) -> Self {
        let allowed = Ingredient::within(&contract);
        Self { contract, allowed }
    }

    /// The same, but never with these ingredients.
    #[must_use]
    pub fn without(self, ingredients: impl Into<Ingredients>) -> Self {
        Self {
            allowed: self.allowed - ingredients.into(),
            ..self
        }
    }

    /// The scenario of `seed`, which is the same on any machine.
    pub fn generate(&self, seed: u64) -> Scenario {
        let mut random = random::Random::new(seed);
        let mix = mix::Mix::draw(&mut random, self.allowed);
        builder::Builder::new(&self.contract, random, mix).complete()
    }
}

impl Strategy for Scenarios {
    type Tree = Shrinker;
    type Value = Scenario;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(Shrinker::new(
            self.generate(runner.rng().next_u64()),
            self.contract,
        ))
    }
}
