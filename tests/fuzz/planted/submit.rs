//! How the faulty runtime orders a command.

use super::{
    bug::Bug::*,
    faulty::{Command, Event, Faulty, Queue, QueueState},
};
use inflight_model::{
    Backend, Hold, Kind, Order, Route,
    backend::{self, Result, Submission, Work},
};
use inflight_sim_backend::Chooser;
use std::sync::{Arc, atomic::Ordering::SeqCst};

impl Faulty {
    pub(super) fn enqueue(
        &self,
        queue: &Queue,
        submission: Submission<'_, Self>,
    ) -> Result<Option<Event>> {
        let Submission {
            work,
            after,
            mut hold,
            event,
            route,
        } = submission;
        let (kind, wants_event) = (work.kind(), !matches!(event, backend::Event::None));
        let mut is_no_op = false;
        work.for_each_access(|span, _| is_no_op |= span.is_empty());
        let wait_list: Vec<_> = after.iter().map(|event| event.command.clone()).collect();
        for task in wait_list
            .iter()
            .filter(|other| other.kind == Kind::HostTask && self.has(SubmitWaitsForHostTask))
        {
            self.sim.wait(&task.event)?;
        }
        if kind == Kind::Barrier && after.is_empty() && self.has(BarriersOfTwoThreadsCrash) {
            self.unguarded();
        }
        let mut state = queue.state.lock().unwrap();
        let barriers = state
            .commands
            .iter()
            .filter(|earlier| earlier.kind == Kind::Barrier);
        if kind == Kind::Barrier && self.has(ThirdBarrierEndsProcess) && barriers.count() == 2 {
            std::process::exit(70);
        }
        let is_bare_barrier =
            kind == Kind::Barrier && after.is_empty() && hold.is_none() && wants_event;
        if is_bare_barrier
            && queue.order == Order::InOrder
            && self.has(BarrierIsLastStoredEvent)
            && state.commands.last().is_some_and(|last| !last.has_event)
            && let Some(stored) = state
                .commands
                .iter()
                .rfind(|earlier| earlier.has_event)
                .cloned()
        {
            return Ok(Some(Event {
                command: stored,
                reads_done: false,
                is_stand_in: true,
            }));
        }

        hold = hold.filter(|hold| {
            !(hold.gate().has_failed.load(SeqCst) && self.has(EarlierFailureCountsAsSuccess))
        });
        let is_never_sent =
            is_bare_barrier && state.commands.is_empty() && self.has(FirstBarrierIsNeverSent);
        if is_never_sent || (is_no_op && self.has(RefusalIsLost)) {
            hold = Some(Hold::Before(&self.never));
        }
        let dependencies = self.dependencies(&state, kind, route, is_no_op, &wait_list);
        // The blank keeps a marker's list from being empty, which would mean its whole queue.
        let listed: Vec<Event> = dependencies
            .iter()
            .chain([&self.blank])
            .map(Event::stand_in)
            .collect();
        let listed: Vec<&Event> = listed.iter().filter(|_| kind != Kind::Blank).collect();
        let work = if kind == Kind::Barrier {
            Work::Marker
        } else {
            work
        };
        let forwarded = Submission {
            after: &listed,
            hold,
            ..Submission::<Self>::new(work)
        }
        .forward(
            (&self.sim, &queue.inner),
            Ok,
            Ok,
            |event| Ok(&event.command.event),
            |gate| Ok(&gate.inner),
            |_| unreachable!("every command gets a new event"),
        )?;

        let gates = dependencies
            .iter()
            .map(|other| other.gates)
            .chain(hold.map(|hold| hold.gate().bit));
        let command = Arc::new(Command {
            has_event: wants_event,
            position: state.commands.len(),
            is_deferred: route == Route::General && !after.is_empty(),
            follows_kernel: state
                .commands
                .last()
                .is_some_and(|last| last.kind == Kind::Kernel),
            gates: gates.fold(0, |all, gate| all | gate),
            wait_list,
            ..Command::new(forwarded.expect("an event was asked for"), kind)
        });
        self.note(&command);
        if kind != Kind::Blank {
            state.tail.push(command.clone(), kind, !after.is_empty());
            state.commands.push(command.clone());
            (state.is_flushed, state.is_finished) = (false, false);
        }
        let is_younger =
            matches!(&event, backend::Event::Reuse(old) if old.command.position > command.position);
        let is_recycled = kind == Kind::Kernel && self.has_stale_event.load(SeqCst);
        let reads_done = (is_younger && self.has(ReusedEventAimsTooLow))
            || (is_recycled && self.has(RecycledEventReadsDone));
        Ok(wants_event.then_some(Event {
            command,
            reads_done,
            is_stand_in: false,
        }))
    }

    /// What a command waits for: all that it should, less what a bug loses.
    fn dependencies(
        &self,
        state: &QueueState,
        kind: Kind,
        route: Route,
        is_no_op: bool,
        wait_list: &[Arc<Command>],
    ) -> Vec<Arc<Command>> {
        let (is_shortcut, is_marker) = (
            route == Route::Shortcut,
            matches!(kind, Kind::Marker | Kind::Barrier),
        );
        let in_order = state.tail.order() == Order::InOrder;
        let overtakes = |earlier: &Command| {
            let is_late = state.commands.len() - earlier.position > 2;
            (self.has(BarrierHoldsFirstListsOnly) && !in_order && !is_marker && is_late)
                || (self.has(ShortcutOvertakesHostTask)
                    && in_order
                    && is_shortcut
                    && matches!(kind, Kind::Copy | Kind::Fill)
                    && earlier.kind == Kind::HostTask)
                || (self.has(FastPathOvertakesDeferred)
                    && in_order
                    && is_shortcut
                    && kind == Kind::Kernel
                    && earlier.is_deferred)
                || (self.has(FillSometimesOvertakes)
                    && in_order
                    && kind == Kind::Fill
                    && self.luck.lock().unwrap().choose(50) == 0)
        };
        let ignores = |listed: &Arc<Command>| {
            let is_foreign = !state.commands.iter().any(|own| Arc::ptr_eq(own, listed));
            (self.has(BarrierIgnoresBarriers)
                && kind == Kind::Barrier
                && listed.kind == Kind::Barrier)
                || (self.has(MarkerIgnoresOtherQueues) && is_marker && is_foreign)
                || (self.has(NoOpDropsWaitList) && is_no_op)
                || (self.has(CopyIgnoresWaitList) && kind == Kind::Copy)
                || (self.has(FillIgnoresCopy)
                    && kind == Kind::Fill
                    && is_shortcut
                    && listed.kind == Kind::Copy)
        };
        let implied = state.tail.implied(kind, !wait_list.is_empty()).iter();
        let kept = implied
            .filter(|earlier| !overtakes(earlier))
            .chain(wait_list.iter().filter(|listed| !ignores(listed)));
        kept.cloned().collect()
    }
}
