//! What queries and waits tell the program.

use super::{
    footprint::Resource,
    log::{Act, Site},
    run::{Finding, Run},
};
use inflight_model::{Access, CommandId, Kind, QueueId, Status, backend::AsyncError};
use inflight_sim_backend::Chooser;
use smallvec::SmallVec;

/// Asking again after a final answer is common, so only this many repeats count as spinning.
const REPEATS_OF_FINAL: u32 = 1_000;

/// How often one event or queue has been asked.
#[derive(Clone, Copy, Default)]
pub(super) struct Polls {
    /// "Not yet", when it could have finished.
    delays: u32,
    /// Answers that nothing but another thread could have changed.
    repeats: u32,
    /// The asking thread's count of accesses at the last of those.
    touches: u32,
}

/// Which query is being answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Query {
    Status(CommandId),
    IsEmpty(QueueId),
    Errors(QueueId),
}

impl Run {
    fn polls(&mut self, query: Query) -> &mut Polls {
        match query {
            Query::Status(command) => self.status_polls.entry(command).or_default(),
            Query::IsEmpty(queue) => &mut self.queues[queue.index()].emptiness_polls,
            Query::Errors(queue) => &mut self.queues[queue.index()].error_polls,
        }
    }

    /// New work makes a queue worth polling again. A marker straight after another is no new work:
    /// it goes on with that one's count, so a loop that polls a new marker each time ends too.
    #[inline]
    pub fn count_polls_afresh(&mut self, id: CommandId) {
        let command = &self.commands[id.index()];
        let queue = &mut self.queues[command.queue.index()];
        (queue.emptiness_polls, queue.error_polls) = Default::default();
        if command.kind != Kind::Marker {
            self.futile_polls = 0;
        } else if let [previous] = *self.dependencies(id)
            && self.commands[previous.index()].kind == Kind::Marker
            && let Some(&polls) = self.status_polls.get(&previous)
            && self.unfinished_part(previous).is_some()
        {
            self.status_polls.insert(id, polls);
        }
    }

    /// Chooses how far `target` has come, where complete stands for finished either way.
    pub fn choose_answer(&mut self, query: Query, target: CommandId) -> Status {
        self.count_step();
        self.has_queried = true;
        self.threads.me().chose_running = false;
        self.threads.me().answered_at = None;
        if self.unfinished_part(target).is_none() {
            let queue = self.commands[target.index()].queue;
            self.footprint
                .touch(Resource::Progress(queue), Access::Read);
            return Status::Complete;
        }
        self.observe(target);
        let command = &self.commands[target.index()];
        let is_status = matches!(query, Query::Status(_));
        let is_free = self.holds.is_free(target);
        let possible = [
            (Status::Submitted, !(is_status && command.shown_running)),
            (Status::Running, is_status && self.holds.can_start(target)),
            (Status::Complete, is_free),
        ];
        let possible: SmallVec<[_; 3]> = possible.into_iter().filter(|answer| answer.1).collect();
        let Polls {
            delays, repeats, ..
        } = *self.polls(query);
        let asked = if is_free { delays } else { repeats };
        let is_open = asked < self.settings.branching.polls;
        let at = if is_open {
            let branch = self.search.mark().depth;
            let at = self.search.choose(possible.len() as u32) as usize;
            let is_first = at == 0 && self.search.mark().depth > branch;
            self.threads.me().answered_at = is_first.then_some(branch);
            at
        } else {
            self.cut_a_poll |= possible.len() > 1;
            possible.len() - 1
        };
        let answer = possible[at].0;
        self.polls(query).delays += u32::from(is_free && answer != Status::Complete);
        self.threads.me().chose_running = answer == Status::Running && at > 0 && is_open;
        answer
    }

    /// The step in progress depends on whether `target` has finished, or could have.
    fn observe(&mut self, target: CommandId) {
        let queue = self.commands[target.index()].queue;
        self.footprint
            .touch(Resource::Progress(queue), Access::Write);
        self.footprint.touch(Resource::Holds, Access::Read);
    }

    /// Gives the answer that was chosen, once the device has been stepped that far.
    pub fn answer(
        &mut self,
        query: Query,
        target: CommandId,
        chosen: Status,
        site: Site,
    ) -> Status {
        let command = &self.commands[target.index()];
        let status = match chosen {
            Status::Running if self.doom(target).is_some() => Status::Submitted,
            Status::Complete if command.cause.is_some() => Status::Failed,
            chosen => chosen,
        };
        self.commands[target.index()].shown_running |= status == Status::Running;
        if status.is_finished() {
            self.follow(target);
        }
        let act = match query {
            Query::Status(_) => Act::Status(target, status),
            Query::IsEmpty(queue) | Query::Errors(queue) => {
                Act::IsEmpty(queue, status.is_finished())
            }
        };
        if matches!(act, Act::Status(_, Status::Failed)) {
            self.failure(target);
        }
        if status.is_finished() || !self.holds.is_free(target) {
            let allowed = if status.is_finished() {
                REPEATS_OF_FINAL
            } else {
                0
            };
            self.repeat(query, allowed, act, Some(target), site);
        } else {
            self.record(Some(site), act);
        }
        status
    }

    /// Notes an answer that only another thread could have changed.
    fn repeat(
        &mut self,
        query: Query,
        allowed: u32,
        act: Act,
        target: Option<CommandId>,
        site: Site,
    ) {
        let touches = self.threads.me().touches;
        let polls = self.polls(query);
        let has_worked = std::mem::replace(&mut polls.touches, touches) != touches;
        polls.repeats += 1;
        let repeats = polls.repeats;
        if repeats <= allowed.max(self.settings.branching.polls) {
            self.record(Some(site), act);
            return;
        }
        self.defer_to_others();
        // A long loop of host work may ask about finished work in passing.
        let is_in_passing = target.is_none_or(|target| self.holds.is_free(target)) && has_worked;
        self.futile_polls += u32::from(!is_in_passing);
        if self.futile_polls >= self.settings.endless_after {
            let row = self.record(Some(site), act);
            let waits = self.waits();
            self.find(if waits.iter().any(|wait| wait.is_stalled) {
                Finding::Deadlock { waits, others: 1 }
            } else {
                Finding::EndlessPoll(row, target)
            });
            self.threads.halt();
        }
    }

    /// A queue with no work at all is empty.
    pub fn answer_unused(&mut self, queue: QueueId, site: Site) {
        self.count_step();
        let act = Act::IsEmpty(queue, true);
        self.repeat(Query::IsEmpty(queue), REPEATS_OF_FINAL, act, None, site);
    }

    pub fn take_errors(&mut self, queue: QueueId, site: Site) -> Vec<AsyncError> {
        self.count_step();
        self.footprint.touch(Resource::Errors, Access::Write);
        let errors = std::mem::take(&mut self.queues[queue.index()].errors);
        if errors.is_empty() {
            self.repeat(Query::Errors(queue), 0, Act::NoErrors(queue), None, site);
        } else {
            let is_taken = |task| errors.iter().any(|(failed, _)| *failed == task);
            self.failures.tell(self.commands.len(), is_taken);
        }
        errors.into_iter().map(|(_, error)| error).collect()
    }

    /// Puts the current thread after a command that has finished, or whose body it runs.
    pub fn follow(&mut self, command: CommandId) {
        let command = &self.commands[command.index()];
        self.queues[command.queue.index()].error_polls = Polls::default();
        self.learn(command.moment.clone().as_slice());
    }

    /// An older command behind a shut gate, on which a device might stall `command`.
    pub fn staller(&self, command: CommandId) -> Option<CommandId> {
        self.holds.gated_before(self.unfinished_part(command)?)
    }

    /// Whether the device stalls a free command that the current thread waits for.
    pub fn choose_stall(&mut self, command: CommandId) -> bool {
        self.settings.branching.stalls && self.staller(command).is_some() && {
            self.observe(command);
            self.search.choose(2) == 1
        }
    }
}
