//! Random schedules of a grid: in-order queues that the host fills round-robin, where the middle
//! command of each odd queue waits for that of the queue before it.

use crate::rate;
use inflight_differential::Runner;
use inflight_model::{
    Api, Backend, QueueOptions, Status,
    backend::{AnyBackend, Mix, Submission, Work},
};
use inflight_report::Layer;
use inflight_scenario::{Plan, Scenario};
use inflight_sim_backend::{Sim, SimEvent, SimOptions};
use shuttle::{
    sync::{Condvar, Mutex, mpsc},
    thread,
};
use std::{sync::Arc, time::Duration};

const SPELL: Duration = Duration::from_millis(300);
/// Schedules in one call of shuttle, so that its start-up does not count.
const BATCH: usize = 200;

fn waits_for(queue: usize, command: usize, commands: usize) -> Option<usize> {
    (queue % 2 == 1 && command == commands / 2).then(|| queue - 1)
}

fn scenario(queues: usize, commands: usize) -> Scenario {
    let mut text: String = (0..queues)
        .map(|queue| format!("queue q{queue} in-order\n"))
        .collect();
    for command in 0..commands {
        for queue in 0..queues {
            let after = waits_for(queue, command, commands)
                .map(|other| format!(" after e{other}_{command}"));
            text += &format!(
                "e{queue}_{command} = q{queue}.kernel{}\n",
                after.unwrap_or_default()
            );
        }
    }
    text.parse().unwrap()
}

/// The same grid with a thread for each queue and the statuses behind a mutex.
fn threads(queues: usize, commands: usize) {
    let statuses = Arc::new((
        Mutex::new(vec![Status::Submitted; queues * commands]),
        Condvar::new(),
    ));
    let spawn = |queue: usize| {
        let ((sender, submitted), statuses) = (mpsc::channel::<usize>(), statuses.clone());
        let worker = thread::spawn(move || {
            let (statuses, changed) = &*statuses;
            for command in submitted {
                let mut all = statuses.lock().unwrap();
                while waits_for(queue, command, commands)
                    .is_some_and(|other| all[other * commands + command] != Status::Complete)
                {
                    all = changed.wait(all).unwrap();
                }
                all[queue * commands + command] = Status::Running;
                drop(all);
                statuses.lock().unwrap()[queue * commands + command] = Status::Complete;
                if command == commands / 2 {
                    changed.notify_all();
                }
            }
        });
        (sender, worker)
    };
    let (senders, workers): (Vec<_>, Vec<_>) = (0..queues).map(spawn).unzip();
    for command in 0..commands {
        senders
            .iter()
            .for_each(|sender| sender.send(command).unwrap());
    }
    drop(senders);
    workers
        .into_iter()
        .for_each(|worker| worker.join().unwrap());
    assert!(
        statuses
            .0
            .lock()
            .unwrap()
            .iter()
            .all(|status| *status == Status::Complete)
    );
}

/// The same grid on the simulated device, which ends as the threads do: all complete, or a panic.
fn simulated(queues: usize, commands: usize, options: SimOptions) {
    let sim = Sim::new(options);
    let lanes: Vec<_> = (0..queues)
        .map(|_| sim.create_queue(QueueOptions::default()).unwrap())
        .collect();
    let mut events: Vec<SimEvent> = Vec::with_capacity(queues * commands);
    for command in 0..commands {
        for (queue, lane) in lanes.iter().enumerate() {
            let after =
                waits_for(queue, command, commands).map(|other| &events[command * queues + other]);
            let kernel = Work::Mix(Mix {
                input: None,
                output: None,
                salt: 0,
                faults: false,
            });
            let event = sim.submit(
                lane,
                Submission {
                    after: after.as_slice(),
                    ..Submission::new(kernel)
                },
            );
            events.extend(event.unwrap());
        }
    }
    lanes.iter().for_each(|lane| sim.finish(lane).unwrap());
    assert!(
        events
            .iter()
            .all(|event| sim.status(event) == Ok(Status::Complete))
    );
}

pub fn compare() {
    println!(
        "random schedules a second: shuttle, the simulator, and that with each call recorded and judged"
    );
    let contract = Api::Cuda.contract();
    for (queues, commands) in [(2, 2), (6, 6), (16, 6), (7, 50)] {
        let scenario = scenario(queues, commands);
        let (plan, runner) = (Plan::new(&scenario, &contract).unwrap(), Runner::default());
        let bare = rate(SPELL, |seed| {
            simulated(queues, commands, SimOptions::random(contract, seed))
        });
        let judged = rate(SPELL, |seed| {
            let sim = AnyBackend::new(Sim::new(SimOptions::random(contract, seed)));
            assert!(
                runner
                    .run(&sim, &plan)
                    .judge(&plan, Layer::Driver)
                    .findings()
                    .is_empty()
            );
        });
        let theirs = BATCH as f64
            * rate(SPELL, |_| {
                shuttle::check_random(move || threads(queues, commands), BATCH)
            });
        println!(
            "  {queues:2}x{commands:<2}  shuttle {theirs:6.0}  simulator {bare:7.0}  ratio {:4.1}  judged {judged:6.0}  ratio {:.1}",
            bare / theirs,
            judged / theirs
        );
    }
}
