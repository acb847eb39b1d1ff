//! Threads that talk over channels, against every interleaving of their operations.

use crate::{Form, both_forms};
use inflight_explore::{
    Explorer, Outcome, Unfinished, explore,
    sync::{
        atomic::{AtomicU8, Ordering::SeqCst},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    thread,
};
use inflight_model::Rule;
use inflight_runtime::{Buffer, Event, Result};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

/// Each thread has a receiver, and a sender to each thread that it sends to, named by its distance.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Send(usize),
    Receive,
    TryReceive,
    DropSender(usize),
    DropReceiver,
    Swap,
}

const THREADS: usize = 3;
const SENT: u8 = 100;
const EMPTY: u8 = 101;
const CLOSED: u8 = 102;

type Lists = [Vec<Op>; THREADS];
type Answers = [Vec<u8>; THREADS];

fn lists() -> impl Strategy<Value = Lists> {
    let op = prop_oneof![
        6 => (1..THREADS).prop_map(Op::Send),
        4 => Just(Op::Receive),
        1 => Just(Op::TryReceive),
        1 => (1..THREADS).prop_map(Op::DropSender),
        1 => Just(Op::DropReceiver),
        3 => Just(Op::Swap),
    ];
    [1..4, 1..4, 0..3].map(|length| vec(op.clone(), length))
}

fn sends(list: &[Op], distance: usize) -> bool {
    list.contains(&Op::Send(distance))
}

/// What a thread does, with the drops at its end.
fn in_full(list: &[Op]) -> impl Iterator<Item = Op> {
    let drops = (1..THREADS).map(Op::DropSender).chain([Op::DropReceiver]);
    list.iter().copied().chain(drops)
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    done: [usize; THREADS],
    messages: [VecDeque<u8>; THREADS],
    /// By the owner of a channel and a thread, whether that has dropped its end.
    dropped: [[bool; THREADS]; THREADS],
    cell: u8,
    answers: Answers,
}

impl State {
    fn after(&self, me: usize, op: Op) -> Option<Self> {
        let (mut next, name) = (self.clone(), me as u8 + 1);
        let is_closed = (0..THREADS).all(|other| other == me || self.dropped[me][other]);
        next.done[me] += 1;
        match op {
            Op::Send(distance) => {
                let to = (me + distance) % THREADS;
                if !self.dropped[to][me] {
                    next.messages[to].push_back(name);
                    next.answers[me].push(if self.dropped[to][to] { CLOSED } else { SENT });
                }
            }
            Op::Receive | Op::TryReceive if self.dropped[me][me] => {}
            Op::Receive | Op::TryReceive => {
                let answer = next.messages[me].pop_front();
                let answer = answer.or(is_closed.then_some(CLOSED));
                next.answers[me].push(answer.or(matches!(op, Op::TryReceive).then_some(EMPTY))?);
            }
            Op::DropSender(distance) => next.dropped[(me + distance) % THREADS][me] = true,
            Op::DropReceiver => next.dropped[me][me] = true,
            Op::Swap => next.answers[me].push(std::mem::replace(&mut next.cell, name)),
        }
        Some(next)
    }
}

/// The answers of every interleaving, unless one deadlocks.
fn brute_force(lists: &Lists) -> Option<BTreeSet<Answers>> {
    let mut start = State::default();
    for (me, list) in lists.iter().enumerate() {
        (1..THREADS).for_each(|far| start.dropped[(me + far) % THREADS][me] = !sends(list, far));
    }
    let (mut seen, mut waiting) = (HashSet::new(), vec![start]);
    let mut ends = BTreeSet::new();
    while let Some(state) = waiting.pop() {
        let op = |me: usize| Some((me, in_full(&lists[me]).nth(state.done[me])?));
        let ops = Vec::from_iter((0..THREADS).filter_map(op));
        let next = Vec::from_iter(ops.iter().filter_map(|&(me, op)| state.after(me, op)));
        if ops.is_empty() {
            ends.insert(state.answers);
        } else if next.is_empty() {
            return None;
        }
        waiting.extend(next.into_iter().filter(|next| seen.insert(next.clone())));
    }
    Some(ends)
}

fn run_list(
    (me, list): (usize, &[Op]),
    mut senders: [Option<Sender<u8>>; THREADS],
    receiver: Receiver<u8>,
    cell: &AtomicU8,
) -> Vec<u8> {
    let (mut receiver, name) = (Some(receiver), me as u8 + 1);
    let answer = |op| match op {
        Op::Send(distance) => {
            Some((senders[distance].as_ref()?.send(name)).map_or(CLOSED, |()| SENT))
        }
        Op::Receive => Some(receiver.as_ref()?.recv().unwrap_or(CLOSED)),
        Op::TryReceive => Some(match receiver.as_ref()?.try_recv() {
            Ok(message) => message,
            Err(TryRecvError::Empty) => EMPTY,
            Err(TryRecvError::Disconnected) => CLOSED,
        }),
        Op::DropSender(distance) => senders[distance].take().and(None),
        Op::DropReceiver => receiver.take().and(None),
        Op::Swap => Some(cell.swap(name, SeqCst)),
    };
    in_full(list).filter_map(answer).collect()
}

fn run(lists: &Lists) -> Answers {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..THREADS).map(|_| mpsc::channel()).unzip();
    let sender =
        |me: usize, far| sends(&lists[me], far).then(|| senders[(me + far) % THREADS].clone());
    let of = |me| std::array::from_fn(|far| sender(me, far));
    let own = Vec::from_iter((0..THREADS).map(of));
    drop(senders);
    let cell = &AtomicU8::new(0);
    thread::scope(|scope| {
        let ends = own.into_iter().zip(receivers).enumerate();
        let mut bodies = ends.map(|(me, (senders, receiver))| {
            move || run_list((me, &lists[me]), senders, receiver, cell)
        });
        let main = bodies.next().unwrap();
        let threads = Vec::from_iter(bodies.map(|body| scope.spawn(body)));
        let mut answers = vec![main()];
        answers.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        answers.try_into().unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        // `PROPTEST_CASES` asks for more.
        cases: ProptestConfig::default().cases / 8,
        rng_seed: RngSeed::Fixed(1),
        // Some programs are too large to compare, but most must not be.
        max_global_rejects: ProptestConfig::default().cases / 8,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_search_finds_the_answers_of_every_interleaving(lists in lists()) {
        let (expected, ends) = (brute_force(&lists), Arc::new(Mutex::new(BTreeSet::new())));
        let found = ends.clone();
        let outcome = Explorer::new().exhaustive().runs(1_000).time(Duration::MAX).check(move |_| {
            let answers = run(&lists);
            found.lock().unwrap().insert(answers);
            Ok(())
        });
        prop_assume!(!matches!(outcome, Outcome::Inconclusive(_, Unfinished::Runs)));
        match (expected, &outcome) {
            (Some(expected), Outcome::Passed(_)) => prop_assert_eq!(&*ends.lock().unwrap(), &expected),
            (None, Outcome::Failed(failure)) => prop_assert_eq!(failure.report.rule, Rule::Deadlock),
            _ => prop_assert!(false, "{outcome}"),
        }
    }
}

#[test]
fn a_pipeline_of_two_threads_takes_few_runs() {
    let (_, coverage) = both_forms(Rule::Race, |device, form| {
        let (to_reader, filled) = mpsc::channel::<(Buffer<u8>, Event)>();
        let (to_writer, spare) = mpsc::channel::<(Buffer<u8>, Option<Event>)>();
        for _ in 0..2 {
            to_writer.send((device.buffer(1)?, None))?;
        }
        let (writer, reader, out) = (device.queue()?, device.queue()?, device.buffer(1)?);
        thread::spawn(move || -> Result<()> {
            for (value, (buffer, read)) in (0..20).zip(spare) {
                let written = writer.after(&read).fill(&buffer, value)?;
                to_reader.send((buffer, written)).unwrap();
            }
            Ok(())
        });
        for (buffer, written) in filled {
            let read = reader.after([&written]).copy(&buffer, &out)?;
            _ = to_writer.send((buffer, (form == Form::Fixed).then_some(read)));
        }
        reader.wait()?;
        assert_eq!(out.to_vec()?, [19]);
        Ok(())
    });
    assert!(coverage.runs < 100, "{coverage}");
}

#[test]
fn a_receiver_that_hangs_up_drops_the_messages_that_are_left() {
    // The second request may be sent before the worker ends, and then its reply never comes.
    explore(|_| {
        let (requests, inbox) = mpsc::channel::<Sender<()>>();
        thread::spawn(move || inbox.recv().unwrap().send(()));
        for is_first in [true, false] {
            let (sender, reply) = mpsc::channel();
            _ = requests.send(sender);
            assert_eq!(reply.recv().is_ok(), is_first);
        }
        Ok(())
    });
    explore(|_| {
        let (message, (sender, receiver)) = (Arc::new(()), mpsc::sync_channel(1));
        sender.send(message.clone())?;
        drop(receiver);
        assert_eq!(Arc::strong_count(&message), 1);
        Ok(())
    });
}
