//! When the ends of a channel may go on in a search. The messages are in a channel of `std`.

use super::object::Object;
use crate::{
    run::{self, RunId},
    turns::{self, Timeout},
};
use inflight_model::Access;
use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{RecvTimeoutError, TrySendError},
    },
};

pub(super) struct Channel {
    run: RunId,
    /// Carries what an end has done when it hangs up.
    object: Object,
    bound: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What each message that is still there passes on.
    messages: VecDeque<Object>,
    /// What the receiver passes on to the sender that uses the room which it has made.
    rooms: VecDeque<Object>,
    sent: usize,
    senders: usize,
    is_closed: bool,
    is_receiving: bool,
    /// Blocked senders go in turn: the next number to give out, and the one that may go.
    numbers: (u64, u64),
}

fn released() -> Object {
    let object = Object::new();
    object.release();
    object
}

impl Channel {
    /// A channel with one sender, if this is inside a search.
    pub fn new(bound: Option<usize>) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            run: run::try_with(|run| run.id.clone())?,
            object: Object::new(),
            bound,
            state: Mutex::new(State {
                senders: 1,
                ..State::default()
            }),
        }))
    }

    pub fn is_current(&self) -> bool {
        self.run.is_current()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_room(&self, state: &State) -> bool {
        match self.bound {
            Some(0) => state.is_receiving && state.messages.is_empty(),
            bound => bound.is_none_or(|bound| state.messages.len() < bound),
        }
    }

    /// Makes room for a message, which the caller must then send at once.
    pub fn send(self: &Arc<Self>, blocks: bool) -> Result<(), TrySendError<()>> {
        turns::offer();
        self.object.touch(Access::Write);
        let mut state = self.state();
        let (number, is_first) = (state.numbers.0, state.numbers.0 == state.numbers.1);
        if !(state.is_closed || is_first && self.has_room(&state)) {
            if !blocks {
                return Err(TrySendError::Full(()));
            }
            state.numbers.0 += 1;
            drop(state);
            let this = self.clone();
            let can_go = move || {
                let state = this.state();
                state.is_closed || state.numbers.1 == number && this.has_room(&state)
            };
            turns::block_until(can_go, None);
            self.object.touch(Access::Write);
            state = self.state();
            state.numbers.1 += 1;
        }
        if state.is_closed {
            self.object.acquire();
            return Err(TrySendError::Disconnected(()));
        }
        state.messages.push_back(released());
        state.sent += 1;
        if self.bound.is_some_and(|bound| state.sent > bound)
            && let Some(room) = state.rooms.pop_front()
        {
            room.acquire();
        }
        Ok(())
    }

    /// Claims a message, which the caller must then take. Unless it `blocks`, none is a time-out.
    pub fn receive(
        self: &Arc<Self>,
        blocks: bool,
        timeout: Timeout,
    ) -> Result<(), RecvTimeoutError> {
        let this = self.clone();
        let is_ready = move || {
            let state = this.state();
            !state.messages.is_empty() || state.senders == 0
        };
        if blocks && timeout.is_none() && self.bound.is_none() {
            // It gets the same message whenever it is called. So it conflicts with nothing, and
            // threads that only pass messages along are decided in a few runs.
            turns::block_until(is_ready, None);
        } else {
            turns::offer();
            self.object.touch(Access::Write);
            let (given, next) = self.state().numbers;
            let is_rendezvous = self.bound == Some(0);
            if !is_ready() && (blocks || is_rendezvous && given > next) {
                if is_rendezvous {
                    self.state().rooms = [released()].into();
                }
                self.state().is_receiving = true;
                turns::block_until(is_ready, timeout);
                self.object.touch(Access::Write);
                self.state().is_receiving = false;
            }
        }
        let mut state = self.state();
        let Some(message) = state.messages.pop_front() else {
            if state.senders > 0 {
                return Err(RecvTimeoutError::Timeout);
            }
            run::with(|run| run.seen.unlocks |= !blocks || timeout.is_some());
            self.object.acquire();
            return Err(RecvTimeoutError::Disconnected);
        };
        message.acquire();
        (state.rooms).extend((self.bound > Some(0)).then(released));
        Ok(())
    }

    pub fn add_sender(&self) {
        self.state().senders += 1;
    }

    /// An end is dropped. As for an unlock, other threads have a turn first only if that can show.
    pub fn hang_up(&self, is_sender: bool) {
        let (is_halted, shows) =
            run::with(|run| (run.threads.is_halted(), run.settings.branching.unlock_turns));
        let is_unwinding = std::thread::panicking();
        if !is_halted && (shows || is_unwinding) {
            turns::offer();
        }
        let State {
            senders, is_closed, ..
        } = *self.state();
        let disconnects = if is_sender {
            senders == 1 && !is_closed
        } else {
            senders > 0
        };
        self.object.touch(Access::Write);
        if disconnects && !is_halted && !is_unwinding {
            turns::offer();
            self.object.touch(Access::Write);
        }
        self.object.release();
        let mut state = self.state();
        state.senders -= usize::from(is_sender);
        state.is_closed |= !is_sender;
    }
}
