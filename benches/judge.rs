//! The judge on long histories: 64 queues of both kinds, barriers, four threads whose calls
//! overlap, and "not empty" answers. Each size runs in a process of its own, for its peak memory.

use inflight_model::machine::Engine;
use inflight_model::{
    Api, CommandId, Kind, Nanos, Order, QueueId, Target, ThreadId,
    history::{Call, Header, History, Record, Submit},
    judge::judge,
};
use inflight_sim_backend::{Chooser, Seeded};
use std::{process::Command, time::Instant};

const QUEUES: u32 = 64;
const THREADS: u32 = 4;
const REPEATS: usize = 5;

/// A legal history: each call takes effect at one instant, inside an interval that overlaps others.
fn history(calls: usize) -> History {
    let (mut random, mut engine) = (Seeded::new(1), Engine::<()>::new(Api::Sycl.contract()));
    let mut records = Vec::with_capacity(calls);
    let mut thread_free = [0; THREADS as usize];
    for at in 0..calls as u64 {
        let (queue, submitted) = (
            QueueId(random.choose(QUEUES)),
            engine.machine().graph.next_command().0,
        );
        // An event is used only well after its submission has returned.
        let mut recent = || CommandId(submitted.saturating_sub(9 + random.choose(200)));
        let (first, second) = (recent(), recent());
        let call = match random.choose(20) {
            _ if at < QUEUES.into() => {
                let order = if at % 2 == 0 {
                    Order::InOrder
                } else {
                    Order::OutOfOrder
                };
                Call::Queue {
                    id: engine.add_queue(order),
                    order,
                    profiling: false,
                }
            }
            choice if choice < 8 || submitted < 300 => {
                let kind = [Kind::Barrier, Kind::Marker, Kind::Copy]
                    .get(choice as usize)
                    .copied()
                    .unwrap_or(Kind::Kernel);
                let after = &[first, second][..if submitted < 300 {
                    0
                } else {
                    random.choose(3) as usize
                }];
                Call::Submit(Submit {
                    after: after.into(),
                    ..Submit::new(engine.submit(queue, kind, after, None, ()), queue, kind)
                })
            }
            8..14 => Call::Status {
                of: first,
                is: engine.status(first),
            },
            14..19 => Call::Empty {
                queue,
                is: engine.oldest_pending(queue).is_none(),
            },
            _ => {
                while let Ok(step) = engine.step_toward(first) {
                    engine.apply(step);
                }
                Call::Wait {
                    on: Target::Event(first),
                    failed: false,
                }
            }
        };
        if let Some(&command) = engine
            .ready()
            .get(random.choose(24) as usize)
            .or(engine.ready().get(99))
        {
            engine.apply(engine.next_step(command).unwrap());
        }
        let (thread, instant) = (at as usize % thread_free.len(), 1000 + 100 * at);
        let begin = (instant - u64::from(random.choose(250))).max(thread_free[thread]);
        let end = instant + u64::from(random.choose(250));
        thread_free[thread] = end + 1;
        records.push(Record {
            thread: Some(ThreadId::at(thread)),
            begin: Nanos(begin),
            end: Nanos(end),
            call,
        });
    }
    History {
        header: Header::new(Api::Sycl),
        records,
    }
}

fn best_seconds(mut work: impl FnMut()) -> f64 {
    let once = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..REPEATS).map(once).fold(f64::MAX, f64::min)
}

/// Prints seconds in the library, peak MiB, and seconds through the command line.
fn measure(calls: usize) {
    let history = history(calls);
    assert!(
        history
            .records
            .iter()
            .filter(|record| matches!(record.call, Call::Empty { is: false, .. }))
            .count()
            > calls / 20
    );
    let library = best_seconds(|| assert_eq!(judge(&history).unwrap(), Default::default()));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak: f64 = status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, history.to_string()).unwrap();
    drop(history);
    let command = best_seconds(|| {
        assert!(
            Command::new(env!("CARGO_BIN_EXE_inflight"))
                .arg("judge")
                .arg(file.path())
                .output()
                .unwrap()
                .status
                .success()
        )
    });
    println!("{library} {} {command}", peak / 1024.0);
}

fn main() {
    if let Some(calls) = std::env::args()
        .nth(1)
        .and_then(|argument| argument.parse().ok())
    {
        return measure(calls);
    }
    let figures = |calls: usize| -> Vec<f64> {
        let output = Command::new(std::env::current_exe().unwrap())
            .arg(calls.to_string())
            .stderr(std::io::stderr())
            .output()
            .unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout)
            .unwrap()
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect()
    };
    let (short, long) = (figures(1_000_000), figures(10_000_000));
    println!(
        "{:34} {:>10} {:>10} {:>6}",
        "judge", "1M calls", "10M calls", "ratio"
    );
    for (at, name) in [
        "seconds, history in memory",
        "peak MiB, history included",
        "seconds, `inflight judge FILE`",
    ]
    .iter()
    .enumerate()
    {
        println!(
            "{name:34} {:10.3} {:10.3} {:6.1}",
            short[at],
            long[at],
            long[at] / short[at]
        );
    }
}
