//! The suite, shrinking and reproducers, each at one size and at ten times that.

use crate::{no_finding, rate};
use inflight::{
    backend::Api,
    scenario::Scenario,
    sim::{Sim, SimOptions},
};
use inflight_differential::{Shrinker, reproducer::Reproducer, run_scenario, run_suite};
use proptest::strategy::ValueTree;
use std::{hint::black_box, time::Duration};

const SPELL: Duration = Duration::from_millis(100);

/// Two queues that wait for each other at every command, and a host that watches them.
fn ladder(commands: usize) -> Scenario {
    let mut text =
        String::from("queue q0 in-order\nqueue q1 in-order\nbuffer x 64\ne0 = q0.marker\n");
    for at in 1..commands {
        let (queue, before) = (at % 2, at - 1);
        text += &format!(
            "e{at} = q{queue}.kernel writes x after e{before}\nstatus e{}\n",
            at / 2
        );
    }
    text.parse().unwrap()
}

fn milliseconds(mut act: impl FnMut()) -> f64 {
    1e3 / rate(SPELL, |_| act())
}

pub fn compare() {
    let contract = Api::Cuda.contract();
    let open = || Ok(Sim::new(SimOptions::random(contract, 1)));
    let suite = milliseconds(|| run_suite(open).unwrap().assert_passed());
    println!("run_suite on the simulator: {suite:.1} ms");

    let run = |scenario: &Scenario| assert!(run_scenario(scenario, open).unwrap().passed());
    let shrink = |scenario: &Scenario| {
        let (mut shrinker, mut fails) = (Shrinker::new(scenario.clone(), contract), true);
        while if fails {
            shrinker.simplify()
        } else {
            shrinker.complicate()
        } {
            let commands = shrinker.current().commands;
            fails = commands
                .iter()
                .filter(|command| !command.after.is_empty())
                .count()
                >= 3;
        }
    };
    let reproduce = |scenario: &Scenario| {
        black_box(Reproducer::new(scenario, Api::Cuda, "", &no_finding()).unwrap());
    };
    // No generated scenario has more than 127 commands, and no reproducer more than 500 steps.
    let parts = [
        ("run_scenario", 2000, &run as &dyn Fn(&Scenario)),
        ("shrinking", 12, &shrink),
        ("a reproducer", 25, &reproduce),
    ];
    for (name, commands, part) in parts {
        let scenarios = [commands, 10 * commands].map(ladder);
        let [small, large] = scenarios.map(|scenario| milliseconds(|| part(&scenario)));
        println!(
            "{name:12} of {commands:4} commands {small:6.2} ms, of ten times as many {large:6.2} ms, ratio {:.1}",
            large / small
        );
    }
}
