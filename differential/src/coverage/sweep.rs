//! What one history has put to the test.

use super::pair::{Link, Pair, Shape};
use crate::{generate::LONG_SLEEP, run::Run};
use inflight_model::{
    CommandId, Hold, Kind, Nanos, Order, Rule, Rules, Stamps, Status, Target, Watched,
    history::{Call, Record, StampsAnswer, Submit},
    machine::QueueTail,
};
use inflight_scenario::{Action, Plan};
use smallvec::SmallVec;

#[derive(Clone, Copy, Default)]
struct Command<'a> {
    submit: Option<&'a Submit>,
    /// Gates keep it from finishing until this time, through this dependency if not its own gate.
    held_until: Nanos,
    via: Option<(CommandId, Link)>,
    /// The same time, were that dependency lost.
    otherwise_until: Nanos,
    was_asked: bool,
    is_reused: bool,
}

struct Queue {
    tail: QueueTail<CommandId>,
    profiling: bool,
    /// Whether the host has seen all its work finish.
    is_drained: bool,
    has_foreign_dependency: bool,
    has_thrower: bool,
}

struct Sweep<'a> {
    openings: SmallVec<[Nanos; 16]>,
    commands: Vec<Command<'a>>,
    queues: SmallVec<[Queue; 4]>,
    /// The rule by which the last writes became visible.
    published_by: Option<Rule>,
    first_stamp: Option<Nanos>,
    has_fault: bool,
    rules: Rules,
    pairs: u128,
}

/// The rules that a run exercised, and a bit for each pair.
pub(super) fn exercised(plan: &Plan, run: &Run) -> (Rules, u128) {
    let (scenario, records) = (plan.scenario(), &run.history.records);
    let queues = scenario.queues.iter().map(|queue| Queue {
        tail: QueueTail::new(queue.options.order),
        profiling: queue.options.profiling,
        is_drained: true,
        has_foreign_dependency: false,
        has_thrower: false,
    });
    let mut sweep = Sweep {
        openings: SmallVec::from_elem(Nanos(0), scenario.gates.len()),
        commands: vec![Command::default(); scenario.commands.len()],
        queues: queues.collect(),
        published_by: None,
        first_stamp: None,
        has_fault: false,
        rules: Rule::ValidCallSucceeds.into(),
        pairs: 0,
    };
    for record in records {
        if let Call::Open(gate) | Call::Fail(gate) = record.call {
            sweep.openings[gate.index()] = record.begin;
        }
    }
    for (record, step) in records.iter().zip(&run.steps) {
        sweep.record(record);
        if let Some(Action::Poll(_)) = step.map(|step| plan.steps()[step].action) {
            sweep.rules |= Rule::FlushDrives | Rule::PollDrives;
        }
    }
    (sweep.rules, sweep.pairs)
}

impl<'a> Sweep<'a> {
    fn note(&mut self, happened: bool, rules: impl Into<Rules>) {
        if happened {
            self.rules |= rules.into();
        }
    }

    fn record(&mut self, record: &'a Record) {
        match record.call {
            Call::Submit(ref submit) => self.submit(submit, record.end),
            Call::Status { of, is } => {
                let Command {
                    submit,
                    was_asked,
                    via,
                    ..
                } = self.commands[of.index()];
                self.commands[of.index()].was_asked = true;
                let Some(submit) = submit else { return };
                let is_drained = self.queues[submit.queue.index()].is_drained;
                self.note(was_asked, Rule::StatusMonotone);
                self.note(is_drained, Rule::WaitCompletes | Rule::CompleteClosed);
                self.note(submit.kind == Kind::Blank, Rule::BlankIsComplete);
                self.note(
                    submit.kind == Kind::HostTask && submit.fails && is_drained,
                    Rule::ThrowCompletes,
                );
                self.note(self.has_fault, Rule::StickyFault);
                let has_failed = is == Status::Failed;
                self.note(has_failed && was_asked, Rule::FailureTerminal);
                self.note(
                    has_failed && via.is_none() && matches!(submit.hold, Some(Hold::Before(_))),
                    Rule::FailedGateKills,
                );
                self.probe(Target::Event(of), record.end);
            }
            Call::Empty { queue, is } => {
                let (is_held, was_drained) = (
                    self.probe(Target::Queue(queue), record.end),
                    self.queues[queue.index()].is_drained,
                );
                self.note(is_held, Rule::EmptySound);
                self.note(was_drained, Rule::EmptyExact);
                if is && !was_drained {
                    self.published_by = Some(Rule::EmptyPublishes);
                }
                self.queues[queue.index()].is_drained |= is;
            }
            Call::Wait { on, .. } => {
                let is_held = self.probe(on, record.begin);
                self.note(is_held, Rule::WaitCompletes);
                self.rules |= Rule::WaitDrives;
                self.published_by = Some(Rule::WaitPublishes);
                if let Target::Queue(queue) = on {
                    self.queues[queue.index()].is_drained = true;
                    self.note(
                        self.queues[queue.index()].has_foreign_dependency,
                        Rule::LinkedQueuesProgress,
                    );
                }
            }
            Call::SetCallback(watched) => {
                let held_until = match watched {
                    Watched::Event(id) => self.commands[id.index()].held_until,
                    Watched::Gate(gate) => self.openings[gate.index()],
                };
                self.rules |= Rule::CallbackOnce;
                self.note(held_until > record.end, Rule::CallbackNotEarly);
            }
            Call::Stamps { of, are } => {
                let profiles = self.commands[of.index()]
                    .submit
                    .is_some_and(|submit| self.queues[submit.queue.index()].profiling);
                let is_given = matches!(are, StampsAnswer::Given(_));
                if let StampsAnswer::Given(Stamps { start, end, .. }) = are {
                    let first = *self.first_stamp.get_or_insert(start);
                    self.note(
                        end.0.abs_diff(first.0) >= LONG_SLEEP.0,
                        Rule::StampsKeepPace,
                    );
                }
                self.note(!profiles, Rule::ProfilingOptIn);
                self.note(profiles, Rule::StampsWhenReady);
                self.note(
                    is_given,
                    Rule::StampsOrdered | Rule::SubmitInCall | Rule::OneTimebase,
                );
            }
            Call::Errors { queue, .. } => {
                let Queue {
                    has_thrower,
                    is_drained,
                    ..
                } = self.queues[queue.index()];
                self.note(
                    has_thrower && is_drained,
                    Rule::ErrorOnce | Rule::ErrorRouting,
                );
            }
            Call::Read { .. } => self.rules.extend(self.published_by),
            Call::Drop(Target::Event(id)) => self.note(
                self.commands[id.index()].held_until > record.end,
                Rule::DropKeepsWork,
            ),
            Call::Drop(Target::Queue(queue)) => {
                self.note(!self.queues[queue.index()].is_drained, Rule::DropKeepsWork)
            }
            Call::Queue { .. }
            | Call::Flush(_)
            | Call::Open(_)
            | Call::Fail(_)
            | Call::Ran(_)
            | Call::Called { .. }
            | Call::Trouble { .. } => {}
        }
    }

    fn submit(&mut self, submit: &'a Submit, returned: Nanos) {
        let own_gate = submit
            .hold
            .map_or(Nanos(0), |hold| self.openings[hold.gate().index()]);
        let mut own = Command {
            submit: Some(submit),
            held_until: own_gate,
            ..Command::default()
        };
        let (queue, has_wait_list) = (
            &mut self.queues[submit.queue.index()],
            !submit.after.is_empty(),
        );
        let implied = queue
            .tail
            .implied(submit.kind, has_wait_list)
            .iter()
            .map(|&id| (id, Link::Queue));
        for (id, link) in implied.chain(submit.after.iter().map(|&id| (id, Link::WaitList))) {
            let dependency = &self.commands[id.index()];
            own.otherwise_until = own
                .otherwise_until
                .max(own.held_until.min(dependency.held_until));
            if dependency.held_until > own.held_until {
                (own.held_until, own.via) = (dependency.held_until, Some((id, link)));
            }
            queue.has_foreign_dependency |= dependency
                .submit
                .is_some_and(|other| other.queue != submit.queue);
        }
        queue.tail.push(submit.id, submit.kind, has_wait_list);
        queue.is_drained &= submit.kind == Kind::Blank;
        queue.has_thrower |= submit.kind == Kind::HostTask && submit.fails;
        self.commands[submit.id.index()] = own;
        if let Some(old) = submit.reuses {
            self.commands[old.index()].is_reused = true;
        }
        self.note(own.held_until > returned, Rule::SubmitReturns);
        self.note(submit.zero_bytes, Rule::ZeroBytesAccepted);
        self.note(
            self.has_fault && submit.kind == Kind::HostTask,
            Rule::FaultSkipsHostFn,
        );
        self.has_fault |= submit.kind == Kind::Kernel && submit.fails;
    }

    /// Counts the dependencies that alone held the target at this time, and says if any gate did.
    fn probe(&mut self, target: Target, time: Nanos) -> bool {
        let is_held = |id: &&CommandId| self.commands[id.index()].held_until > time;
        let work = match &target {
            Target::Event(id) => std::slice::from_ref(id),
            Target::Queue(queue) => self.queues[queue.index()].tail.all_work(),
        };
        let mut held = work.iter().filter(is_held);
        let (Some(&first), second) = (held.next(), held.next()) else {
            return false;
        };
        let mut later = Some(self.commands[first.index()]).filter(|_| second.is_none());
        while let Some(Command {
            submit: Some(submit),
            via,
            otherwise_until,
            ..
        }) = later
        {
            self.note(
                submit.kind == Kind::HostTask && otherwise_until <= time,
                Rule::HostTaskOrdered,
            );
            let via = via.filter(|_| otherwise_until <= time);
            later = via.map(|(id, _)| self.commands[id.index()]);
            if let Some((earlier, (_, link))) = later.zip(via) {
                self.edge(earlier, submit, link);
            }
        }
        true
    }

    fn edge(&mut self, earlier: Command, later: &Submit, link: Link) {
        let Some((first, second)) = earlier.submit.and_then(Shape::of).zip(Shape::of(later)) else {
            return;
        };
        self.pairs |= 1
            << Pair {
                earlier: first,
                later: second,
                link,
            }
            .index();
        let is_chained =
            link == Link::Queue && self.queues[later.queue.index()].tail.order() == Order::InOrder;
        self.note(is_chained, Rule::InOrderChain);
        self.note(link == Link::WaitList, Rule::DepsBeforeStart);
        self.note(
            link == Link::WaitList && earlier.is_reused,
            Rule::WaitSnapshots,
        );
        self.note(second == Shape::Marker, Rule::MarkerCovers);
        self.note(
            second == Shape::Barrier || (first == Shape::Barrier && link == Link::Queue),
            Rule::BarrierFences,
        );
    }
}
