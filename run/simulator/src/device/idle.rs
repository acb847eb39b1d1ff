//! Progress while the program makes no call.
//!
//! A program may wait for a host function on its own locks, or for a kernel by polling pinned
//! memory. So such work is held back for a limited real time only.

use super::{Device, Locked};
use crate::threads;
use inflight_model::{CommandId, ThreadId};
use std::{
    collections::VecDeque,
    sync::Condvar,
    time::{Duration, Instant},
};

const TICK: Duration = Duration::from_micros(500);
/// How long such work is held at first. It halves each time it runs out, down to nothing, so that
/// a program which always waits in this way is not slowed for long.
const FIRST_PATIENCE: Duration = Duration::from_millis(200);

static HAS_WORK: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unstarted,
    Ticking,
    Asleep,
}

pub(super) struct Idle {
    state: State,
    pub thread: Option<ThreadId>,
    /// Such commands, with when they were submitted. Some have finished.
    visible: VecDeque<(CommandId, Instant)>,
    patience: Duration,
}

impl Idle {
    pub fn new() -> Self {
        Self {
            state: State::Unstarted,
            thread: None,
            visible: VecDeque::new(),
            patience: FIRST_PATIENCE,
        }
    }
}

impl Device {
    /// Sees to it that `id` runs in the end, even if the program makes no more calls.
    pub(super) fn watch_over(&mut self, id: CommandId) {
        self.idle.visible.push_back((id, Instant::now()));
        self.wake_idle();
    }

    fn needs_idle(&self) -> bool {
        !self.idle.visible.is_empty() || !self.polling.is_empty()
    }

    #[inline]
    pub(super) fn wake_idle(&mut self) {
        if !self.needs_idle() {
            return;
        }
        let api = self.api;
        match std::mem::replace(&mut self.idle.state, State::Ticking) {
            State::Unstarted => threads::spawn("inflight-idle", move || tick(Locked::new(api))),
            State::Asleep => HAS_WORK.notify_one(),
            State::Ticking => {}
        }
    }

    fn run_overdue(&mut self) {
        while let Some(&(id, since)) = self.idle.visible.front() {
            if !self.engine.state().phase(id).is_finished() {
                if since.elapsed() < self.idle.patience {
                    return;
                }
                if !self.unstick() {
                    return;
                }
                self.idle.patience /= 2;
                while self.unstick() {}
                continue;
            }
            self.idle.visible.pop_front();
        }
    }
}

fn tick(mut device: Locked) {
    device.idle.thread = Some(threads::current());
    loop {
        device.run_overdue();
        device.poll(usize::MAX);
        device.settle();
        let limit = device.needs_idle().then_some(TICK);
        device.idle.state = limit.map_or(State::Asleep, |_| State::Ticking);
        device = device.sleep(&HAS_WORK, limit);
    }
}
