//! Stream capture: which streams are being captured, and which calls that forbids.

use crate::{
    context::{Context, thread_number},
    entry::Cx,
    error::{Error, Result},
    graph::{Graph, Node, Nodes},
    stream::Point,
    sys::*,
};
use inflight_cuda_rules::{Stream, StreamKind};
use inflight_intercept::Handle;
use inflight_model::QueueId;
use rustc_hash::FxHashMap;
use std::cell::Cell;

thread_local! {
    /// The `CUstreamCaptureMode` that `cuThreadExchangeStreamCaptureMode` sets.
    pub static THREAD_MODE: Cell<u32> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

pub struct Capture {
    pub id: u64,
    pub graph: Handle<Graph>,
    /// Whether the graph is the capture's own, and so goes if the capture fails.
    pub owns_graph: bool,
    /// The stream on which it began, and must end.
    origin: QueueId,
    mode: u32,
    thread: u64,
    is_invalid: bool,
    members: FxHashMap<QueueId, Member>,
    /// The nodes that each of its recorded events stands for.
    points: Vec<Nodes>,
}

struct Member {
    context: Handle<Context>,
    kind: StreamKind,
    /// The nodes that the stream's next one follows.
    tail: Nodes,
}

impl Capture {
    /// Its `CUstreamCaptureStatus`.
    pub fn status(&self) -> u32 {
        if self.is_invalid {
            CU_STREAM_CAPTURE_STATUS_INVALIDATED
        } else {
            CU_STREAM_CAPTURE_STATUS_ACTIVE
        }
    }

    /// The nodes that the next one of a stream follows.
    pub fn tail(&mut self, stream: Stream) -> Result<&mut Nodes> {
        let member = self
            .members
            .get_mut(&stream.queue)
            .filter(|_| !self.is_invalid);
        Ok(&mut member.ok_or(Error::CaptureInvalidated)?.tail)
    }

    /// Ruins the capture. That is no finding: the error is a defined one, which a test may expect.
    pub fn invalidate(&mut self, error: Error) -> Error {
        self.is_invalid = true;
        error
    }

    /// Marks where a stream stands, for an event.
    pub fn record(&mut self, stream: Stream) -> Result<Point> {
        let tail = self.tail(stream)?.clone();
        self.points.push(tail);
        Ok(Point {
            capture: self.id,
            index: self.points.len() - 1,
        })
    }

    /// Makes a stream part of the capture, and its next node follow `nodes` too.
    pub fn follow(
        &mut self,
        context: Handle<Context>,
        stream: Stream,
        nodes: &[Handle<Node>],
    ) -> Result {
        let member = Member {
            context,
            kind: stream.kind,
            tail: Nodes::new(),
        };
        self.members.entry(stream.queue).or_insert(member);
        let tail = self.tail(stream)?;
        for node in nodes {
            if !tail.contains(node) {
                tail.push(*node);
            }
        }
        Ok(())
    }

    /// Whether a capture that has ended gives a graph.
    pub fn outcome(&self, graph: &Graph) -> Result {
        if self.is_invalid {
            return Err(Error::CaptureInvalidated);
        } else if self.mode != CU_STREAM_CAPTURE_MODE_RELAXED && self.thread != thread_number() {
            return Err(Error::CaptureWrongThread);
        }
        let (joined, leaves) = (&self.members[&self.origin].tail, graph.leaves());
        let mut ends = self.members.values().flat_map(|member| &member.tail);
        if ends.any(|node| leaves.contains(node) && !joined.contains(node)) {
            return Err(Error::CaptureUnjoined);
        }
        Ok(())
    }
}

/// The captures that have begun and not ended.
#[derive(Default)]
pub struct Captures {
    active: Vec<Capture>,
    begun: u64,
}

impl Captures {
    /// The capture that a stream is part of.
    #[inline]
    pub fn of(&mut self, stream: Stream) -> Option<&mut Capture> {
        self.active
            .iter_mut()
            .find(|capture| capture.members.contains_key(&stream.queue))
    }

    /// The capture of an event's recording, and the nodes that it stands for.
    pub fn at(&mut self, cx: &Cx<'_>, point: Point) -> Result<(&mut Capture, Nodes)> {
        let Some(capture) = self.active.iter_mut().find(|it| it.id == point.capture) else {
            cx.misuse(
                "is given an event that was last recorded in a stream capture, which has ended",
            );
            return Err(Error::InvalidValue);
        };
        let nodes = capture.points[point.index].clone();
        Ok((capture, nodes))
    }

    pub fn begin(
        &mut self,
        origin: Stream,
        mode: u32,
        graph: Handle<Graph>,
        owns_graph: bool,
    ) -> &mut Capture {
        self.begun += 1;
        self.active.push_mut(Capture {
            id: self.begun,
            graph,
            owns_graph,
            origin: origin.queue,
            mode,
            thread: thread_number(),
            is_invalid: false,
            members: FxHashMap::default(),
            points: Vec::new(),
        })
    }

    /// Ends the capture that began on a stream.
    pub fn end(&mut self, stream: Stream) -> Result<Capture> {
        if let Some(at) = self.active.iter().position(|it| it.origin == stream.queue) {
            return Ok(self.active.swap_remove(at));
        }
        Err(self
            .of(stream)
            .ok_or(Error::IllegalState)?
            .invalidate(Error::CaptureUnmatched))
    }

    /// Forgets a destroyed stream's capture if it began there, since nothing can end it now.
    pub fn abandon(&mut self, stream: Stream) {
        self.active.retain(|capture| capture.origin != stream.queue);
    }

    /// Forgets the captures of a destroyed context.
    pub fn abandon_context(&mut self, context: Handle<Context>) {
        self.active
            .retain(|it| it.members[&it.origin].context != context);
    }

    /// Fails if `forbids` holds for a capture, and invalidates each for which it does.
    #[inline]
    fn check(&mut self, error: Error, forbids: impl Fn(&Capture) -> bool) -> Result {
        let mut result = Ok(());
        for capture in self.active.iter_mut().filter(|capture| forbids(capture)) {
            result = Err(capture.invalidate(error));
        }
        result
    }

    /// Before a call that the manual calls potentially unsafe: an allocation, a free or a wait.
    #[inline]
    pub fn check_unsafe(&mut self) -> Result {
        self.check(Error::CaptureUnsupported, |capture| {
            let modes = [capture.mode, THREAD_MODE.get()];
            !modes.contains(&CU_STREAM_CAPTURE_MODE_RELAXED)
                && (capture.thread == thread_number()
                    || modes == [CU_STREAM_CAPTURE_MODE_GLOBAL; 2])
        })
    }

    /// Before a wait for all streams of a context.
    pub fn check_context(&mut self, context: Handle<Context>) -> Result {
        self.check(Error::CaptureUnsupported, |capture| {
            capture.members.values().any(|it| it.context == context)
        })
    }

    /// Whether the legacy stream cannot be used, since that would wait for a captured stream.
    pub fn block_legacy(&self, context: Handle<Context>) -> bool {
        self.active
            .iter()
            .any(|capture| blocks_legacy(capture, context))
    }

    /// Before any use of a stream.
    #[inline]
    pub fn check_stream(&mut self, context: Handle<Context>, stream: Stream) -> Result {
        self.check(Error::CaptureImplicit, |capture| {
            stream.kind == StreamKind::Legacy && blocks_legacy(capture, context)
        })
    }
}

fn blocks_legacy(capture: &Capture, context: Handle<Context>) -> bool {
    (capture.members.values()).any(|it| (it.context, it.kind) == (context, StreamKind::Blocking))
}
