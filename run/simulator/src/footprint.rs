//! A kernel's accesses, gathered into a few records for the detector.

use crate::memory::Memory;
use inflight_intercept::{Address, Label, Origin};
use inflight_kernels::{Access, AccessKind};
use inflight_model::Span;
use inflight_races::{Mask, MaskBuilder};
use std::ops::Range;

/// A run of this many bytes takes less room as a record of its own than in a mask.
const LONG_RUN: usize = 1024;

/// Bytes of one allocation, or of pageable memory.
#[derive(Clone)]
pub(crate) struct Bytes {
    pub span: Span,
    /// Which of them, if not all.
    pub mask: Option<Mask>,
}

impl Bytes {
    /// The offsets of its runs of neighbouring bytes, in order.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let whole = self.mask.is_none().then(|| self.span.range());
        self.mask.iter().flat_map(Mask::runs).chain(whole)
    }

    /// The first run that it shares with other bytes of its buffer.
    pub fn first_common(&self, other: &Self) -> Option<Span> {
        let mut others = other.runs().peekable();
        self.runs().find_map(|run| {
            while others.next_if(|it| it.end <= run.start).is_some() {}
            let next = others.peek()?;
            let both = run.start.max(next.start)..run.end.min(next.end);
            (!both.is_empty()).then(|| Span::new(self.span.buffer, both))
        })
    }
}

/// What one line of a kernel did, in one way, to one allocation.
pub(crate) struct Part {
    pub bytes: Bytes,
    pub kind: AccessKind,
    pub label: Label,
    pub is_on_host: bool,
    start: Address,
}

impl Part {
    /// Its runs of neighbouring bytes.
    pub fn runs(&self) -> impl Iterator<Item = Range<Address>> {
        (self.bytes.runs()).map(|run| self.start.offset(run.start)..self.start.offset(run.end))
    }

    pub fn has_more_than(&self, bytes: usize) -> bool {
        let offsets = self.runs().flat_map(|run| run.start.0..run.end.0);
        offsets.take(bytes + 1).count() > bytes
    }
}

pub(crate) fn parts(accesses: &[Access], memory: &Memory, kernel: &Label) -> Vec<Part> {
    let mut parts = Vec::new();
    let is_alike = |one: &Access, other: &Access| {
        (one.allocation, one.kind, &one.source) == (other.allocation, other.kind, &other.source)
    };
    for alike in accesses.chunk_by(is_alike) {
        let Some(block) = memory.block(Address(alike[0].allocation)) else {
            continue;
        };
        let label = match &alike[0].source {
            Some(source) => Label::new(Origin::clone(kernel).at_line(&source.file, source.line)),
            None => kernel.clone(),
        };
        let mut add = |range, mask| {
            let span = Span::new(block.buffer, range);
            parts.push(Part {
                bytes: Bytes { span, mask },
                kind: alike[0].kind,
                label: label.clone(),
                is_on_host: block.allocation.placement.is_on_host(),
                start: block.allocation.start,
            });
        };
        let mut scattered = None::<MaskBuilder>;
        for Access { range, mask, .. } in alike {
            match mask {
                Some(bits) => scattered
                    .get_or_insert_default()
                    .add_bits(range.start, bits),
                None if alike.len() == 1 || range.len() >= LONG_RUN => add(range.clone(), None),
                None => scattered.get_or_insert_default().add_range(range.clone()),
            }
        }
        if let Some(mask) = scattered.map(Mask::from) {
            add(mask.hull(), Some(mask));
        }
    }
    parts
}
