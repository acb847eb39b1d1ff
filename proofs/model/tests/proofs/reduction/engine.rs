//! The indexes that make stepping cheap, against asking the machine about every command.

use crate::seeded;
use inflight_model::machine::Engine;
use inflight_model::{
    Api, CommandId, Hold, Kind, Order,
    machine::{GateState, Phase, Step},
};
use inflight_sim_backend::{Chooser, Seeded};
use proptest::{prelude::*, sample::select};
use strum::IntoEnumIterator;

proptest! {
    #![proptest_config(seeded(12))]

    /// The runs are long enough to fill many of the state's blocks, and to forget some.
    #[test]
    fn the_engine_and_the_machine_list_every_allowed_step(
        api in select(Api::iter().collect::<Vec<_>>()),
        seed: u64,
    ) {
        let (mut engine, mut dice) = (Engine::new(api.contract()), Seeded::new(seed));
        let queues: Vec<_> = Order::iter().map(|order| engine.add_queue(order)).collect();
        let (mut gate, mut phases) = (engine.add_gate(), Vec::new());
        let kinds: Vec<Kind> = Kind::iter().filter(|kind| *kind != Kind::Blank).collect();
        while phases.len() < 1_300 {
            let mut roll = |count: usize| dice.choose(count as u32) as usize;
            match roll(20) {
                0 => {
                    engine.settle_gate(gate, GateState::Open);
                    gate = engine.add_gate();
                }
                1..6 => {
                    let after = phases.len().checked_sub(1 + roll(100)).map(CommandId::at);
                    let hold = (roll(8) == 0).then_some(Hold::Before(gate));
                    let (queue, kind) = (queues[roll(2)], kinds[roll(kinds.len())]);
                    let id = engine.submit(queue, kind, after.as_slice(), hold, ());
                    engine.flush(queue);
                    prop_assert_eq!(id.index(), phases.len());
                    phases.push(Phase::Flushed);
                }
                _ if engine.ready().is_empty() => {}
                _ => {
                    let step = engine.next_step(engine.ready()[roll(engine.ready().len())]).unwrap();
                    engine.apply(step);
                    phases[step.command().index()] = match step {
                        Step::Start(_) => Phase::Running,
                        _ => Phase::Complete,
                    };
                }
            }
            let (machine, state) = (engine.machine(), engine.state());
            let ids = (0..phases.len()).map(CommandId::at);
            prop_assert!(ids.clone().map(|id| state.phase(id)).eq(phases.iter().copied()));
            let allowed: Vec<_> = ids.filter(|&id| machine.next_step(state, id).is_ok()).collect();
            prop_assert!(machine.steps(state).map(Step::command).eq(allowed.iter().copied()));
            let mut ready = engine.ready().to_vec();
            ready.sort_unstable();
            prop_assert_eq!(ready, allowed);
        }
        prop_assert_ne!(engine.machine().graph.commands().next(), Some(CommandId(0)));
    }
}
