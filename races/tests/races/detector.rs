//! The detector against reachability in a graph with a node for every event.

use inflight_model::{
    Api, BufferId, CommandId, Contract, Kind, Order, Place, QueueId, Rule, Span, ThreadId,
};
use inflight_races::{
    AccessKind, Actor, Cause, Conflict, Detector, Event, Operation, Precision, SignalId, Trace,
    TraceWriter, Via, Writes,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{RngSeed, TestRunner},
};
use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
};
use strum::IntoEnumIterator;

const SIZE: usize = 6;
/// Each is an address that one buffer after another has.
const ADDRESSES: [Place; 3] = [Place::Device, Place::Device, Place::Host];
const ORDERS: [Order; 3] = [Order::InOrder, Order::InOrder, Order::OutOfOrder];

/// An access, an allocation or a free.
struct Use {
    node: usize,
    bytes: Span,
    operation: Operation,
    queue: Option<QueueId>,
    /// The submission of a copy.
    copy: Option<usize>,
}

impl Use {
    fn kind(&self) -> AccessKind {
        match self.operation {
            Operation::Access(kind) => kind,
            _ => AccessKind::Write,
        }
    }
}

struct Command {
    submission: usize,
    queue: QueueId,
    kind: Kind,
    after: Vec<CommandId>,
}

/// Keeps every ancestor of every event, and every use of memory.
#[derive(Default)]
struct Oracle {
    /// For each node, those that are before it or are it.
    pasts: Vec<BTreeSet<usize>>,
    /// The same, if each event of an unseen actor followed the last event of any such actor.
    possible_pasts: Vec<BTreeSet<usize>>,
    last: HashMap<Actor, usize>,
    unseen: BTreeSet<Actor>,
    last_unseen: Option<usize>,
    signals: HashMap<SignalId, Vec<usize>>,
    commands: Vec<Command>,
    places: Vec<Place>,
    uses: Vec<Use>,
}

impl Oracle {
    fn node(&mut self, by: Actor, mut after: Vec<usize>) -> usize {
        let node = self.pasts.len();
        after.extend(self.last.insert(by, node));
        let past = |pasts: &[BTreeSet<usize>], after: &[usize]| {
            after
                .iter()
                .flat_map(|&at| pasts[at].clone())
                .chain([node])
                .collect()
        };
        self.pasts.push(past(&self.pasts, &after));
        if self.unseen.contains(&by) {
            after.extend(self.last_unseen.replace(node));
        }
        self.possible_pasts.push(past(&self.possible_pasts, &after));
        node
    }

    fn ends(&self, commands: &[CommandId]) -> Vec<usize> {
        commands
            .iter()
            .map(|&id| self.last[&Actor::Command(id)])
            .collect()
    }

    /// Adds an event. Returns whether it uses memory.
    fn apply(&mut self, contract: &Contract, event: &Event<usize>) -> bool {
        let whole = |buffer| Span::new(buffer, 0..SIZE);
        let (by, bytes, operation) = match *event {
            Event::Access {
                by, bytes, kind, ..
            } => (by, bytes, Operation::Access(kind)),
            Event::Allocate { by, buffer, .. } => (by, whole(buffer), Operation::Allocate),
            Event::Free { by, buffer, .. } => (by, whole(buffer), Operation::Free),
            _ => {
                self.order(contract, event);
                return false;
            }
        };
        let node = self.node(by, Vec::new());
        let command = match by {
            Actor::Command(id) => Some(&self.commands[id.index()]),
            Actor::Thread(_) => None,
        };
        let (queue, copy) = (
            command.map(|it| it.queue),
            command.filter(|it| it.kind == Kind::Copy),
        );
        self.uses.push(Use {
            node,
            bytes,
            operation,
            queue,
            copy: copy.map(|it| it.submission),
        });
        true
    }

    fn order(&mut self, contract: &Contract, event: &Event<usize>) {
        match *event {
            Event::Buffer { place, .. } => self.places.push(place),
            Event::Submit {
                by,
                queue,
                kind,
                ref after,
                ..
            } => {
                let submission = self.node(by, Vec::new());
                self.commands.push(Command {
                    submission,
                    queue,
                    kind,
                    after: after.to_vec(),
                });
            }
            Event::Start(id) => {
                let command = &self.commands[id.index()];
                let after = [self.ends(&command.after), vec![command.submission]].concat();
                self.node(Actor::Command(id), after);
            }
            Event::Signal { by, signal } => {
                let node = self.node(by, Vec::new());
                self.signals.entry(signal).or_default().push(node);
            }
            Event::Await { by, signal } => {
                _ = self.node(by, self.signals.get(&signal).cloned().unwrap_or_default())
            }
            Event::ForgetSignal(signal) => _ = self.signals.remove(&signal),
            Event::Synchronise {
                by,
                ref commands,
                via,
            } => {
                let publishes = via == Via::Wait
                    || (via == Via::Status && contract.status_publishes)
                    || (via == Via::Empty && contract.promises(Rule::EmptyPublishes));
                self.node(by, self.ends(if publishes { commands } else { &[] }));
            }
            Event::Unseen(actor) => {
                self.unseen.insert(actor);
                self.node(actor, Vec::new());
            }
            _ => {}
        }
    }

    /// All that the last use conflicts with: the earlier use, why, and whether it is a suspect.
    fn conflicts(&self, contract: &Contract) -> Vec<(usize, Cause, bool)> {
        let (later, earlier) = self.uses.split_last().unwrap();
        let (mut found, place) = (Vec::new(), self.places[later.bytes.buffer.index()]);
        for (at, earlier) in earlier
            .iter()
            .enumerate()
            .filter(|it| it.1.bytes.buffer == later.bytes.buffer)
        {
            let mut unless_before = |node: usize, cause| {
                if !self.pasts[node].contains(&earlier.node) {
                    found.push((at, cause, self.possible_pasts[node].contains(&earlier.node)));
                }
            };
            if earlier.bytes.overlaps(&later.bytes) && earlier.kind().conflicts_with(later.kind()) {
                unless_before(later.node, Cause::Overlap);
                let may_be_early = !contract.uploads_in_order
                    && place == Place::Host
                    && later.kind() == AccessKind::Read;
                if let Some(submission) = later
                    .copy
                    .filter(|_| may_be_early && earlier.operation != Operation::Allocate)
                {
                    unless_before(submission, Cause::EarlyUpload);
                }
            }
            let changes = earlier.kind().is_write() || later.kind().is_write();
            if !contract.shares_buffers
                && place == Place::Device
                && earlier.queue != later.queue
                && changes
            {
                unless_before(later.node, Cause::SharedBuffer);
            }
            if earlier.operation == Operation::Free {
                found.push((at, Cause::AfterFree, false));
            }
        }
        found
    }
}

/// Turns numbers into a well-formed trace.
#[derive(Default)]
struct Writer {
    events: Vec<Event<usize>>,
    uses: usize,
    buffers: u32,
    at_address: [BufferId; 3],
    tails: [Option<CommandId>; 3],
    /// The kind and the dependencies of each command that has not run.
    pending: BTreeMap<CommandId, (Kind, Vec<CommandId>)>,
    commands: u32,
}

type Pick = [usize; 6];

impl Writer {
    fn write(picks: &[Pick], threads: usize, has_unseen: bool) -> Vec<Event<usize>> {
        let mut this = Self::default();
        for (at, order) in ORDERS.into_iter().enumerate() {
            this.events.push(Event::Queue {
                queue: QueueId::at(at),
                order,
            });
            this.declare(at);
        }
        if has_unseen {
            this.events
                .extend((1..threads).map(|at| Event::Unseen(Actor::Thread(ThreadId::at(at)))));
        }
        for &pick in picks {
            this.step(
                Actor::Thread(ThreadId::at(pick[1] % threads)),
                pick,
                has_unseen,
            );
        }
        this.events
    }

    fn declare(&mut self, address: usize) -> BufferId {
        let buffer = BufferId(self.buffers);
        (self.buffers, self.at_address[address]) = (self.buffers + 1, buffer);
        self.events.push(Event::Buffer {
            buffer,
            size: SIZE,
            place: ADDRESSES[address],
        });
        buffer
    }

    fn label(&mut self) -> usize {
        self.uses += 1;
        self.uses - 1
    }

    fn recent(&self, back: usize) -> Option<CommandId> {
        self.commands
            .checked_sub(1 + back as u32 % 3)
            .map(CommandId)
    }

    fn step(&mut self, by: Actor, pick @ [what, _, a, b, c, _]: Pick, has_unseen: bool) {
        let signal = SignalId(a as u64 % 2);
        match what % 20 {
            0..5 => {
                let (command, queue) = (CommandId(self.commands), a % ORDERS.len());
                let previous = self.tails[queue]
                    .replace(command)
                    .filter(|_| ORDERS[queue] == Order::InOrder);
                let after = Vec::from_iter(
                    previous
                        .into_iter()
                        .chain(self.recent(b).filter(|_| c % 4 > 0)),
                );
                let kind = [Kind::Kernel, Kind::Copy, Kind::HostTask][c % 3];
                self.commands += 1;
                self.events.push(Event::Submit {
                    by,
                    command,
                    queue: QueueId::at(queue),
                    kind,
                    after: after[..].into(),
                });
                self.pending.insert(command, (kind, after));
            }
            5..10 => {
                let is_ready =
                    |after: &[CommandId]| after.iter().all(|id| !self.pending.contains_key(id));
                let ready = Vec::from_iter(
                    self.pending
                        .iter()
                        .filter(|it| is_ready(&it.1.1))
                        .map(|it| (*it.0, it.1.0)),
                );
                let Some(&(id, kind)) = ready.get(a % ready.len().max(1)) else {
                    return;
                };
                self.pending.remove(&id);
                let by = Actor::Command(id);
                self.events.push(Event::Start(id));
                self.events
                    .extend((has_unseen && kind == Kind::HostTask).then_some(Event::Unseen(by)));
                self.events
                    .extend((b % 5 == 0).then_some(Event::Await { by, signal }));
                self.use_memory(by, pick);
                self.events
                    .extend((b % 5 == 1).then_some(Event::Signal { by, signal }));
            }
            10..13 => {
                let commands = self.recent(b).into_iter().chain(self.tails[a % 3]);
                let commands = commands
                    .filter(|id| !self.pending.contains_key(id))
                    .collect();
                self.events.push(Event::Synchronise {
                    by,
                    commands,
                    via: [Via::Wait, Via::Status, Via::Empty][c % 3],
                });
            }
            13 | 14 => self.events.push(Event::Signal { by, signal }),
            15 if c % 4 == 0 => self.events.push(Event::ForgetSignal(signal)),
            15 | 16 => self.events.push(Event::Await { by, signal }),
            _ => self.use_memory(by, pick),
        }
    }

    fn use_memory(&mut self, by: Actor, [_, _, a, b, c, d]: Pick) {
        use AccessKind::*;
        let (address, label) = (a / 3 % ADDRESSES.len(), self.label());
        let buffer = self.at_address[address];
        if d % 12 == 0 {
            self.events.push(Event::Free { by, buffer, label });
            // Mostly the address is handed out again, at once or in stream order.
            if b % 4 > 0 {
                let buffer = self.declare(address);
                if b % 4 == 1 {
                    let label = self.label();
                    self.events.push(Event::Allocate { by, buffer, label });
                }
            }
        } else {
            let start = b / 5 % SIZE;
            let bytes = Span::new(buffer, start..SIZE.min(start + 1 + c % 3));
            let kind = [
                Read,
                Read,
                Read,
                Write,
                Write,
                AtomicRead,
                AtomicWrite,
                FencedWrite,
            ][d / 12 % 8];
            self.events.push(Event::Access {
                by,
                mask: None,
                bytes,
                kind,
                precision: Precision::Exact,
                label,
            });
        }
    }
}

/// What the traces exercised: each cause as a certainty and as a suspect, and `None` for no conflict.
type Seen = HashMap<Option<(Cause, bool)>, usize>;

fn compare(api: Api, events: &[Event<usize>], seen: &mut Seen) {
    let contract = api.contract();
    let (mut detector, mut oracle) = (Detector::new(contract), Oracle::default());
    // One conflict may hide later ones in its buffer, but never one in the next at that address.
    let mut has_conflict = BTreeSet::new();
    for event in events {
        detector.apply(event.clone()).unwrap();
        let found = Vec::from_iter(detector.conflicts());
        if !oracle.apply(&contract, event) {
            assert_eq!(found, []);
            continue;
        }
        let (truth, later) = (oracle.conflicts(&contract), oracle.uses.last().unwrap());
        for conflict in &found {
            let claim = (conflict.earlier.label, conflict.cause, conflict.is_suspect);
            assert!(
                truth.contains(&claim),
                "a false alarm: {conflict:?}, not in {truth:?}"
            );
            assert_eq!(conflict.later.label, oracle.uses.len() - 1);
            let within =
                |span: Span| span.start <= conflict.bytes.start && conflict.bytes.end <= span.end;
            assert!(within(later.bytes));
            assert!(conflict.cause == Cause::SharedBuffer || within(oracle.uses[claim.0].bytes));
            *seen
                .entry(Some((conflict.cause, conflict.is_suspect)))
                .or_default() += 1;
        }
        if truth.is_empty() {
            *seen.entry(None).or_default() += 1;
        } else if has_conflict.insert(later.bytes.buffer) {
            assert!(!found.is_empty(), "missed: {truth:?}");
            let is_certain = truth.iter().any(|(.., is_suspect)| !is_suspect);
            assert_eq!(
                found.iter().any(|it| !it.is_suspect),
                is_certain,
                "{found:?}, {truth:?}"
            );
        }
    }
}

#[test]
fn conflicts_are_those_of_reachability_under_every_contract() {
    for api in Api::iter() {
        let config = ProptestConfig {
            cases: 600,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let traces = (
            vec(prop::array::uniform6(0..960usize), 1..70),
            select(&[1, 2, 4][..]),
            any::<bool>(),
        );
        let seen = RefCell::new(Seen::new());
        let compared = TestRunner::new(config).run(&traces, |(picks, threads, has_unseen)| {
            compare(
                api,
                &Writer::write(&picks, threads, has_unseen),
                &mut seen.borrow_mut(),
            );
            Ok(())
        });
        compared.unwrap();
        let (seen, contract) = (seen.into_inner(), api.contract());
        let count = |cause, is_suspect| seen.get(&Some((cause, is_suspect))).copied().unwrap_or(0);
        assert!(
            seen[&None] > 1_000 && count(Cause::AfterFree, false) > 20,
            "{api}: {seen:?}"
        );
        assert!(
            count(Cause::Overlap, false) > 100 && count(Cause::Overlap, true) > 20,
            "{api}: {seen:?}"
        );
        assert_eq!(
            count(Cause::SharedBuffer, false) > 0,
            !contract.shares_buffers,
            "{api}"
        );
        assert_eq!(
            count(Cause::EarlyUpload, false) > 0,
            !contract.uploads_in_order,
            "{api}"
        );
    }
}

#[test]
fn a_saved_trace_opens_whole() {
    let picks = Vec::from_iter(
        (0..400).map(|at: usize| [3, 5, 7, 11, 13, 17].map(|step| at * at / step + at)),
    );
    let events = Writer::write(&picks, 3, true);
    let mut saved = Vec::new();
    let mut writer = TraceWriter::new(&mut saved, Api::OpenCl).unwrap();
    events.iter().for_each(|event| writer.write(event).unwrap());
    let trace = Trace::read(&saved[..]).unwrap();
    assert_eq!(
        trace,
        Trace {
            api: Api::OpenCl,
            events
        }
    );
    assert!(!trace.conflicts().unwrap().is_empty());
    assert!(Trace::<usize>::read(&br#"{"trace":2,"contract":"cuda"}"#[..]).is_err());
}

/// Two threads and one buffer: the first writes byte 0 and then byte 1 with `flag`, and the second
/// observes byte 1 and reads byte 0.
fn after_a_flag(flag: AccessKind, writes: Writes) -> Vec<Conflict<usize>> {
    let [first, second] = [0, 1].map(|at| Actor::Thread(ThreadId(at)));
    let byte = |at| Span::new(BufferId(0), at..at + 1);
    let access = |by, at, kind| Event::Access {
        by,
        mask: None,
        bytes: byte(at),
        kind,
        precision: Precision::Exact,
        label: at,
    };
    let events = vec![
        Event::Buffer {
            buffer: BufferId(0),
            size: 3,
            place: Place::Host,
        },
        access(first, 0, AccessKind::Write),
        access(first, 1, flag),
        access(first, 2, AccessKind::Write),
        Event::Observe {
            by: second,
            mask: None,
            bytes: byte(1),
            writes,
        },
        access(second, 0, AccessKind::Read),
        access(second, 2, AccessKind::Read),
    ];
    Trace {
        api: Api::Cuda,
        events,
    }
    .conflicts()
    .unwrap()
}

#[test]
fn observing_a_flag_orders_only_what_came_before_it() {
    use AccessKind::*;
    let racing =
        |flag, writes| Vec::from_iter(after_a_flag(flag, writes).iter().map(|it| it.later.label));
    for (flag, writes) in [
        (Write, Writes::Any),
        (AtomicWrite, Writes::Atomic),
        (FencedWrite, Writes::Fenced),
    ] {
        assert_eq!(racing(flag, writes), [2]);
    }
    for (flag, writes) in [(Write, Writes::Atomic), (AtomicWrite, Writes::Fenced)] {
        assert_eq!(racing(flag, writes), [0, 2]);
    }
}

#[test]
fn an_approximate_write_hides_no_exact_one() {
    let write = |thread, precision| Event::Access {
        by: Actor::Thread(ThreadId(thread)),
        mask: None,
        bytes: Span::new(BufferId(0), 0..1),
        kind: AccessKind::Write,
        precision,
        label: thread,
    };
    let buffer = Event::Buffer {
        buffer: BufferId(0),
        size: 1,
        place: Place::Device,
    };
    let events = vec![
        buffer,
        write(0, Precision::Exact),
        write(1, Precision::Approximate),
        write(2, Precision::Exact),
    ];
    let found = Trace {
        api: Api::Cuda,
        events,
    }
    .conflicts()
    .unwrap();
    let found = Vec::from_iter(
        found
            .iter()
            .map(|it| (it.earlier.label, it.later.label, it.is_approximate())),
    );
    assert_eq!(found, [(0, 1, true), (0, 2, false)]);
}
