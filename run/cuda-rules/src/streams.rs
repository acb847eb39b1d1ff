//! The order among the streams of one context.
//!
//! This follows "Stream synchronization behavior" in the driver's manual.

use inflight_model::QueueId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A short list of commands.
pub type Commands<C> = SmallVec<[C; 4]>;

/// What a `CUstream` means in one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamHandle {
    /// The legacy stream of the current context.
    Legacy,
    /// The calling thread's own stream in the current context, which is a blocking one.
    PerThread,
    /// A stream that the program created.
    Created(usize),
}

impl StreamHandle {
    /// Reads a `CUstream`. `is_per_thread` holds in the `_ptds` and `_ptsz` entry points.
    #[inline]
    pub fn of(raw: usize, is_per_thread: bool) -> Self {
        match raw {
            0 if is_per_thread => Self::PerThread,
            0 | 1 => Self::Legacy,
            2 => Self::PerThread,
            _ => Self::Created(raw),
        }
    }
}

/// How a stream is ordered with the others of its context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// Its work follows all earlier work of the blocking streams.
    Legacy,
    /// Its work follows all earlier work of the legacy stream.
    Blocking,
    /// Only events order it.
    NonBlocking,
}

impl StreamKind {
    /// The kind of a stream that is created with these `CUstream_flags`.
    pub fn of_flags(flags: u32) -> Self {
        const NON_BLOCKING: u32 = 1;
        if flags & NON_BLOCKING == 0 {
            Self::Blocking
        } else {
            Self::NonBlocking
        }
    }
}

/// A stream, as the rules know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    /// Its id, which no other stream ever has.
    pub queue: QueueId,
    /// Its kind.
    pub kind: StreamKind,
}

/// The streams of one context. `C` stands for a command.
///
/// Destroying a stream changes nothing here: its work still counts.
#[derive(Debug)]
pub struct Streams<C> {
    last: FxHashMap<QueueId, C>,
    last_legacy: Option<C>,
    /// A command that all later ones follow.
    fence: Option<C>,
    /// The last command of each blocking stream that has had one since `last_legacy`.
    since_legacy: FxHashMap<QueueId, C>,
}

impl<C> Default for Streams<C> {
    fn default() -> Self {
        Self {
            last: FxHashMap::default(),
            last_legacy: None,
            fence: None,
            since_legacy: FxHashMap::default(),
        }
    }
}

impl<C: Clone> Streams<C> {
    /// The last command of a stream.
    #[inline]
    pub fn last(&self, stream: Stream) -> Option<&C> {
        self.last.get(&stream.queue)
    }

    /// The commands of other streams that the next command of `stream` follows, besides
    /// [`last`](Self::last). This holds for markers too.
    #[inline]
    pub fn implied(&self, stream: Stream) -> Commands<C> {
        let mut implied = match stream.kind {
            StreamKind::Legacy => self.since_legacy.values().cloned().collect(),
            StreamKind::Blocking if !self.since_legacy.contains_key(&stream.queue) => {
                self.last_legacy.iter().cloned().collect()
            }
            _ => Commands::new(),
        };
        implied.extend(self.fence.clone());
        implied
    }

    /// Makes all later work of every stream follow a command that itself follows
    /// [`all_work`](Self::all_work). A null-stream copy between two devices is such a command in the
    /// contexts of both, and in the current one.
    pub fn fence(&mut self, command: C) {
        self.fence = Some(command);
    }

    /// Records the next command of a stream, which follows what [`implied`](Self::implied) gave.
    #[inline]
    pub fn push(&mut self, stream: Stream, command: C) {
        match stream.kind {
            StreamKind::Legacy => {
                self.since_legacy = FxHashMap::default();
                self.last_legacy = Some(command.clone());
            }
            StreamKind::Blocking => drop(self.since_legacy.insert(stream.queue, command.clone())),
            StreamKind::NonBlocking => {}
        }
        self.last.insert(stream.queue, command);
    }

    /// What synchronising or querying a stream covers. For the legacy stream that includes the
    /// blocking streams, but an idle blocking stream does not wait for the legacy one.
    pub fn work_of(&self, stream: Stream) -> Commands<C> {
        let mut work = Commands::from_iter(self.last(stream).cloned());
        if stream.kind == StreamKind::Legacy {
            work.extend(self.since_legacy.values().cloned());
        }
        work
    }

    /// What synchronising the context covers.
    pub fn all_work(&self) -> Commands<C> {
        self.last.values().chain(&self.fence).cloned().collect()
    }

    /// Forgets the commands that every host thread is ordered after, so that waits stay cheap.
    pub fn forget(&mut self, mut is_known: impl FnMut(&C) -> bool) {
        self.last_legacy.take_if(|command| is_known(command));
        self.fence.take_if(|command| is_known(command));
        for last in [&mut self.last, &mut self.since_legacy] {
            last.retain(|_, command| !is_known(command));
            last.shrink_to(16.max(2 * last.len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{StreamKind::*, *};

    fn streams() -> [Stream; 4] {
        let kinds = [Legacy, Blocking, Blocking, NonBlocking];
        [0, 1, 2, 3].map(|at| Stream {
            queue: QueueId(at),
            kind: kinds[at as usize],
        })
    }

    /// Every sequence of five commands gets exactly the order of the manual's definition.
    #[test]
    fn implied_order_is_the_manuals() {
        let streams = streams();
        for code in 0..4_usize.pow(5) {
            let on: Vec<_> = (0..5).map(|at| streams[code >> (2 * at) & 3]).collect();
            let mut rules = Streams::<usize>::default();
            let (mut got, mut wanted) = (Vec::<u32>::new(), Vec::<u32>::new());
            for (at, &stream) in on.iter().enumerate() {
                let direct = (rules.implied(stream).into_iter()).chain(rules.last(stream).copied());
                got.push(direct.fold(0, |past, it| past | 1 << it | got[it]));
                rules.push(stream, at);
                let defined = (0..at).filter(|&it| {
                    let kinds = (on[it].kind, stream.kind);
                    on[it] == stream || matches!(kinds, (Legacy, Blocking) | (Blocking, Legacy))
                });
                wanted.push(defined.fold(0, |past, it| past | 1 << it | wanted[it]));
            }
            assert_eq!(got, wanted, "{on:?}");
        }
    }

    #[test]
    fn only_the_legacy_stream_waits_for_others() {
        let [legacy, blocking, idle, free] = streams();
        let mut rules = Streams::default();
        rules.push(legacy, 'l');
        rules.push(blocking, 'b');
        rules.push(free, 'f');
        assert_eq!(rules.work_of(legacy)[..], ['l', 'b']);
        assert_eq!(rules.work_of(blocking)[..], ['b']);
        assert!(rules.work_of(idle).is_empty());
        rules.forget(|command| *command != 'f');
        assert_eq!(rules.all_work()[..], ['f']);
    }
}
