//! The rules of form that do not depend on earlier steps: those of queues, graphs and operands.

use crate::syntax::{GraphDecl, Op, Scenario};
use inflight_model::{Order, Place, QueueKind, QueueOptions, Span, limits};

pub(super) type Checked = Result<(), String>;

pub(super) fn ensure(holds: bool, message: &str) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(message.to_owned())
    }
}

/// Where a range lies, if it is within its buffer.
pub(super) fn place_of(scenario: &Scenario, span: Span) -> Result<Place, String> {
    let buffer = scenario
        .buffers
        .get(span.buffer.index())
        .ok_or("expected a declared buffer")?;
    if span.fits(buffer.bytes) {
        Ok(buffer.place)
    } else {
        Err(format!(
            "expected a range within the {} bytes of `{}`, found {:?}",
            buffer.bytes,
            buffer.name,
            span.range()
        ))
    }
}

pub(super) fn check_operands(scenario: &Scenario, op: &Op) -> Checked {
    let (input, output) = op.operands();
    let place = |span: Option<Span>| span.map(|span| place_of(scenario, span)).transpose();
    let places = [place(input)?, place(output)?];
    ensure(
        !input.zip(output).is_some_and(|(a, b)| a.overlaps(&b)),
        "the range read must not overlap the range written",
    )?;
    match *op {
        Op::Kernel { .. } | Op::Fill { .. } => ensure(
            !places.contains(&Some(Place::Host)),
            "expected a device buffer: kernels and fills do not touch host buffers",
        )?,
        Op::HostTask { .. } => ensure(
            !places.contains(&Some(Place::Device)),
            "expected a host buffer: host tasks do not touch device buffers",
        )?,
        Op::Copy { from, to } => {
            ensure(from.len() == to.len(), "expected two ranges of one length")?;
            ensure(
                places.contains(&Some(Place::Device)),
                "expected a device buffer on one side of the copy",
            )?;
        }
        Op::Map(range) => ensure(
            place_of(scenario, range)? == Place::Device && !range.is_empty(),
            "expected some bytes of a device buffer",
        )?,
        _ => {}
    }
    Ok(())
}

pub(super) fn check_queues(scenario: &Scenario) -> Checked {
    let queues = || scenario.queues.iter();
    let count = |kind| queues().filter(|queue| queue.kind == kind).count();
    ensure(
        count(QueueKind::Legacy) < 2 && count(QueueKind::PerThread) < 2,
        "a scenario has one legacy and one per-thread queue at most",
    )?;
    ensure(
        queues().all(|queue| queue.kind != QueueKind::SecondContext || !queue.options.profiling),
        "a queue in the second context has no profiling",
    )?;
    ensure(
        queues()
            .all(|queue| !queue.kind.is_default_stream() || queue.options.order == Order::InOrder),
        "a legacy, blocking or per-thread queue is in order",
    )
}

pub(super) fn check_graph(scenario: &Scenario, graph: &GraphDecl) -> Checked {
    let queue = scenario.queues.get(graph.queue.index());
    ensure(
        queue
            .is_some_and(|it| it.options == QueueOptions::default() && it.kind == QueueKind::Plain),
        "a graph is recorded on a plain in-order queue with no profiling",
    )?;
    if !(1..=limits::GRAPHS).contains(&graph.ops.len()) {
        return Err(format!("a graph has from 1 to {} commands", limits::GRAPHS));
    }
    graph.ops.iter().try_for_each(|op| {
        check_operands(scenario, op)?;
        let is_on_device =
            |span: Span| scenario.buffers[span.buffer.index()].place == Place::Device;
        ensure(
            matches!(
                op,
                Op::Kernel { faults: false, .. } | Op::Copy { .. } | Op::Fill { .. }
            ) && op
                .accesses()
                .all(|(span, _)| is_on_device(span) && !span.is_empty()),
            "a graph holds kernels, fills and copies of some bytes on the device",
        )
    })
}
