//! A scenario's command as a submission to the backend.

use super::{Stage, no_handle, room};
use crate::run::session::Origin;
use inflight_model::{
    Backend, CommandId, Span,
    backend::{
        AnyBackend, AnyHandle, AsyncError, Error, Event, HostFn, Mix, Recording, Submission,
        Variant, Work,
    },
    history::{Call, Submit},
    mix,
};
use inflight_scenario::{Form, GraphDecl, Op, Scenario};
use smallvec::SmallVec;
use std::sync::Arc;

/// How a throwing host task names itself, between these two, in its error.
const THROWN: (&str, &str) = ("thrown by command <", ">");

pub(super) fn thrower(error: &AsyncError) -> Option<CommandId> {
    error
        .0
        .split_once(THROWN.0)?
        .1
        .split_once(THROWN.1)?
        .0
        .parse()
        .ok()
        .map(CommandId)
}

impl Stage<'_> {
    #[inline]
    pub(super) fn submit(&self, origin: Origin, id: CommandId) -> Result<Call, Error> {
        let command = self.plan.scenario().command(id);
        self.with_work(origin, id, &command.op, |work| self.enqueue(id, work))?;
        let implied = self.plan.implied().by_streams(id);
        Ok(Call::Submit(Submit {
            after: command.after.iter().chain(implied).copied().collect(),
            hold: command.hold,
            reuses: command.reuses,
            zero_bytes: command.op.is_zero_bytes() || command.op == Op::Prefetch,
            fails: command.op.fails(),
            ..Submit::new(id, command.queue, command.op.kind())
        }))
    }

    pub(super) fn record(&self, graph: &GraphDecl) -> Result<Recording, Error> {
        let (backend, queue) = (&self.session.backend, self.queues.get(graph.queue.index())?);
        backend.begin_recording(&queue)?;
        let recorded = graph.ops.iter().enumerate().try_for_each(|(at, op)| {
            self.with_work(Origin::default(), CommandId::at(at), op, |work| {
                backend
                    .submit(
                        &queue,
                        Submission {
                            event: Event::None,
                            ..Submission::new(work)
                        },
                    )
                    .map(drop)
            })
        });
        recorded.and(backend.end_recording(&queue))
    }

    /// Gives `submit` the work of `op`, whose buffers stay locked meanwhile.
    #[inline]
    fn with_work(
        &self,
        origin: Origin,
        id: CommandId,
        op: &Op,
        submit: impl FnOnce(Work<AnyBackend>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let locked = |span: Option<Span>| {
            span.map(|span| span.try_map(|buffer| self.buffers.get(buffer.index())))
                .transpose()
        };
        let (read, written) = op.operands();
        let (read, written) = (locked(read)?, locked(written)?);
        let input = read
            .as_ref()
            .map(|span| Span::new(&*span.buffer, span.range()));
        let output = written
            .as_ref()
            .map(|span| Span::new(&*span.buffer, span.range()));
        fn handle(span: Span<&Arc<AnyHandle>>) -> Span<&AnyHandle> {
            Span::new(&**span.buffer, span.range())
        }
        let work: Work<AnyBackend> = match (op, input.map(handle), output.map(handle)) {
            (&Op::Kernel { faults, .. }, input, output) => Work::Mix(Mix {
                input,
                output,
                salt: Scenario::salt(id),
                faults,
            }),
            (&Op::HostTask { throws, .. }, ..) => {
                Work::HostTask(self.host_task(origin, id, [input, output], throws))
            }
            (Op::Copy { .. }, Some(from), Some(to)) => Work::Copy { from, to },
            (Op::Fill { value, .. }, _, Some(to)) => Work::Fill {
                to,
                pattern: std::slice::from_ref(value),
            },
            (Op::Barrier, ..) => Work::Barrier,
            (Op::Blank, ..) => Work::Blank,
            (Op::Marker, ..) => Work::Marker,
            _ => Work::Mix(Mix::EMPTY),
        };
        submit(work)
    }

    #[inline]
    fn enqueue(&self, id: CommandId, work: Work<AnyBackend>) -> Result<(), Error> {
        let command = self.plan.scenario().command(id);
        let mut dependencies = SmallVec::<[_; 8]>::new();
        for dependency in &command.after {
            dependencies.push(self.events.get(dependency.index())?);
        }
        let after: SmallVec<[&AnyHandle; 8]> = dependencies.iter().map(|event| &**event).collect();
        let event = match command.reuses {
            Some(old) => Event::Reuse(
                self.events
                    .replace(old.index(), None)
                    .ok_or_else(no_handle)?,
            ),
            None if command.event.is_some() => Event::New,
            None => Event::None,
        };
        let hold = command
            .hold
            .map(|hold| hold.try_map(|gate| self.session.gate(gate)))
            .transpose()?;
        let submission = Submission {
            work,
            after: &after,
            hold,
            event,
            route: command.route,
        };
        let (backend, queue) = (
            &self.session.backend,
            self.queues.get(command.queue.index())?,
        );
        let submit_as = |submission, variant: Variant<'_, &AnyHandle>| {
            backend.submit_as(&queue, submission, variant)
        };
        let event = match (command.op, command.form) {
            (Op::Map(range), form) => {
                let buffer = self.buffers.get(range.buffer.index())?;
                let (range, blocking) =
                    (Span::new(&**buffer, range.range()), form == Form::Blocking);
                submit_as(submission, Variant::Map { range, blocking })
            }
            (Op::Unmap(buffer), _) => submit_as(
                submission,
                Variant::Unmap(&**self.buffers.get(buffer.index())?),
            ),
            (Op::Prefetch, _) => submit_as(submission, Variant::Prefetch),
            (Op::Replay(graph), _) => submit_as(
                submission,
                Variant::Replay(&*self.graphs.get(graph.index())?),
            ),
            (_, Form::Blocking) => submit_as(submission, Variant::Blocking),
            (_, Form::SubBuffers) => submit_as(submission, Variant::SubBuffers),
            (_, Form::Plain) => backend.submit(&queue, submission),
        }?;
        if command.event.is_some() {
            self.events
                .replace(id.index(), Some(event.ok_or_else(no_handle)?));
        }
        Ok(())
    }

    fn host_task(
        &self,
        origin: Origin,
        id: CommandId,
        operands: [Option<Span<&Arc<AnyHandle>>>; 2],
        throws: bool,
    ) -> HostFn {
        // Weak, so that a driver's thread is not left to release the device or a buffer.
        let session = Arc::downgrade(self.session);
        let operands = operands
            .map(|span| span.map(|span| Span::new(Arc::downgrade(span.buffer), span.range())));
        Box::new(move || {
            let Some(session) = session.upgrade() else {
                return Ok(());
            };
            let begin = session.now();
            let [input, output] = operands.map(|span| {
                let span = span?.try_map(|buffer| buffer.upgrade().ok_or(())).ok()?;
                let mut bytes =
                    (room(span.len()).inspect_err(|error| session.note_lack(error))).ok()?;
                session
                    .backend
                    .read(&span.buffer, span.start, &mut bytes)
                    .ok()
                    .map(|()| (span, bytes))
            });
            if let Some((span, mut bytes)) = output {
                mix(
                    &mut bytes,
                    input.as_ref().map_or(&[], |(_, bytes)| bytes),
                    Scenario::salt(id),
                );
                session
                    .backend
                    .write(&span.buffer, span.start, &bytes)
                    .map_err(|error| AsyncError(error.to_string()))?;
            }
            session.record(
                Origin {
                    thread: None,
                    ..origin
                },
                begin,
                Call::Ran(id),
            );
            if throws {
                Err(AsyncError(format!("{}{}{}", THROWN.0, id.0, THROWN.1)))
            } else {
                Ok(())
            }
        })
    }
}
