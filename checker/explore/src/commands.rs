//! What commands do, from their submission to their effect.

use crate::{
    device::{Accesses, Aim, Placement, Released},
    findings::{Finding, Panic},
    limits::{self, Limit},
    log::{Call, Label, Site},
    panics,
    polls::Query,
    run::{self, Run},
    search::Resource,
    threads::SUPERVISOR,
};
use inflight_model::{
    Access, CommandId, GateId, Kind, QueueId, Span, backend::AsyncError, machine::GateState,
};
use inflight_races::{Actor, Event, SignalId};
use inflight_sim_backend::Effect;
use smallvec::smallvec;

/// What is passed on by opening a gate, and by dropping its clones.
fn signals(gate: GateId) -> [SignalId; 2] {
    [0, 1].map(|which| SignalId(2 * u64::from(gate.0) + which))
}

/// The current thread drops a clone of a shut gate.
pub(crate) fn let_go(run: &mut Run, gate: GateId) {
    run.search.touch(Resource::Gate(gate), Access::Write);
    run.signal(signals(gate)[1]);
}

/// With no `site`, it is the drop of the gate's last clone that opens it.
pub(crate) fn settle(run: &mut Run, gate: GateId, how: GateState, site: Option<Site>) -> Released {
    run.search.touch(Resource::Gate(gate), Access::Write);
    if run.device.gate(gate).state != GateState::Shut {
        return Released::default();
    }
    run.search.touch(Resource::Holds, Access::Atomic);
    run.polls.note_change();
    run.record(site, Call::Settle(gate, how));
    if site.is_some() {
        let [opened, dropped] = signals(gate);
        run.memory.apply(Event::ForgetSignal(dropped));
        run.signal(opened);
    }
    run.device.settle_gate(gate, how)
}

#[inline]
fn append(run: &mut Run, by: Actor, to: Placement<'_>, label: Label, lasts: bool) -> Released {
    let (command, released) = (
        run.device.next_command(),
        run.device.submit(to, label, lasts),
    );
    let after = run.device.node(command).dependencies.clone();
    run.counts.dependencies += after.len();
    run.counts.tasks += u32::from(to.kind == Kind::HostTask);
    if run.counts.dependencies > limits::DEPENDENCIES {
        run.exceed(Limit::Dependencies);
    } else if run.counts.tasks > limits::TASKS {
        run.exceed(Limit::Tasks);
    }
    run.memory.apply(Event::Submit {
        by,
        command,
        queue: to.queue,
        kind: to.kind,
        after,
    });
    released
}

/// Submits a command of the program's. It must then be [started](start).
#[inline]
pub(crate) fn submit(
    run: &mut Run,
    to: Placement<'_>,
    accesses: &[(Span, Access)],
    site: Site,
) -> (CommandId, Released) {
    run.search.touch(Resource::Tail(to.queue), Access::Write);
    let (id, identity) = (run.device.next_command(), run.threads.make());
    let row = run.record(Some(site), Call::Submit(id));
    run.check_pools(accesses, row);
    let lasts = to.kind == Kind::HostTask || run.holding.is_pending(identity);
    let released = append(run, run.threads.actor(), to, Label { row, identity }, lasts);
    run.polls.reset(Query::IsEmpty(to.queue));
    run.polls.reset(Query::Errors(to.queue));
    // A marker straight after another is no new work, so a loop that polls new markers ends too.
    if to.kind != Kind::Marker {
        run.polls.note_change();
    } else if let [previous] = *run.device.node(id).dependencies
        && run.device.node(previous).kind == Kind::Marker
        && run.device.unfinished_part(previous).is_some()
    {
        run.polls.carry(previous, id);
    }
    (id, released)
}

/// Performs the effect of a new command or, if it has a turn to wait for, defers it.
#[inline]
pub(crate) fn start(id: CommandId, effect: Effect, accesses: Accesses) {
    let is_atomic = accesses.iter().any(|it| it.1 == Access::Atomic);
    let (reorders, can_begin) = run::with(|run| {
        let reorders = is_atomic && run.settings.branching.atomic_orders;
        (reorders, run.device.can_begin(id))
    });
    if can_begin && !reorders {
        return perform(id, effect, &accesses);
    }
    run::with(|run| {
        if reorders {
            run.search.touch(Resource::Atomics, Access::Atomic);
        }
        run.device.defer(id, effect, accesses, reorders);
    });
}

/// One command that finishes exactly when all the queue's work so far has, if there is any.
pub(crate) fn summary(run: &mut Run, queue: QueueId) -> Option<CommandId> {
    run.search.touch(Resource::Tail(queue), Access::Read);
    let last = match *run.device.work_of(queue) {
        [] => return None,
        [only] => return Some(only),
        [.., last] => last,
    };
    let marker = Placement {
        queue,
        kind: Kind::Marker,
        after: &[],
        gate: None,
    };
    let (id, label) = (run.device.next_command(), run.device.command(last).label);
    // It must pass on nothing of the thread that asks.
    _ = append(run, Actor::Thread(SUPERVISOR), marker, label, false);
    run.device.summarise(id);
    (run.device).defer(id, Effect::default(), Accesses::new(), false);
    Some(id)
}

/// Starts a command in the detector, and tells whether its effect takes place.
#[inline]
pub(crate) fn begin(run: &mut Run, id: CommandId, accesses: &[(Span, Access)]) -> bool {
    let by = Actor::Command(id);
    run.memory.apply(Event::Start(id));
    if let Some(hold) = run.device.node(id).hold {
        for signal in signals(hold.gate()) {
            run.memory.apply(Event::Await { by, signal });
        }
    }
    // A command that faults may have touched its memory.
    if run.device.begin(id) {
        run.check_races(by, accesses, run.device.command(id).label);
    }
    run.device.command(id).cause.is_none()
}

/// The error of an effect, with the panic that it comes from.
#[inline]
pub(crate) fn failure(result: Result<(), AsyncError>) -> Option<(AsyncError, Option<Panic>)> {
    let error = result.err()?;
    let panic = panics::take().filter(|panic| error.0.ends_with(&panic.message));
    Some((error, panic))
}

/// Performs the effect of a device's command, during which no other thread has a turn.
#[inline]
fn perform(id: CommandId, effect: Effect, accesses: &[(Span, Access)]) {
    let takes_place = run::with(|run| {
        let takes_place = begin(run, id, accesses);
        run.threads.set_in_kernel(takes_place);
        takes_place
    });
    if !takes_place {
        return;
    }
    let failure = failure(effect.perform());
    run::with(|run| {
        run.threads.set_in_kernel(false);
        if let Some((error, panic)) = failure {
            let finding =
                panic.map_or_else(|| Finding::Faulted(id, error.0.clone()), Finding::Panic);
            run.device.fail(id);
            run.errors.kernel_failed(id, error, finding);
        }
    });
}

/// Brings a command that nothing holds as far as `aim`.
pub(crate) fn drive(command: CommandId, aim: Aim) {
    drive_with(command, aim, |effect| effect);
}

fn drive_with(command: CommandId, aim: Aim, keep: fn(Effect) -> Effect) {
    let mut goals = smallvec![(command, aim)];
    while let Some((id, (effect, accesses))) = run::with(|run| {
        let id = run.device.pursue(&mut goals, &mut run.search)?;
        Some((id, run.device.take_deferred(id)))
    }) {
        perform(id, keep(effect), &accesses);
    }
}

/// Checks the deferred work that nothing holds, and performs it if `performs`.
pub(crate) fn drain(aim: Aim, performs: bool) {
    for command in run::with(|run| run.device.deferred()) {
        if run::with(|run| run.device.is_free(command)) {
            drive_with(
                command,
                aim,
                if performs {
                    |it| it
                } else {
                    |_| Effect::default()
                },
            );
        }
    }
}
