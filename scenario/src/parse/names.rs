//! The names that a scenario introduces, and the ranges written with them.

use super::{Parser, command::is_clause};
use crate::{
    Name,
    cursor::{Cursor, Parsed},
};
use inflight_model::{BufferId, CommandId, GateId, GraphId, QueueId, Span, Target};

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Target(Target),
    Buffer(BufferId),
    Gate(GateId),
    Graph(GraphId),
}

impl<'a> Parser<'a> {
    pub(super) fn new_name(&self, cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
        let name = cursor.peek();
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') || is_clause(name) {
            Err(cursor
                .expected("a name that starts with a letter and is not a keyword of commands"))
        } else if self.names.contains_key(name) || self.renamed.contains(name) {
            Err(cursor.expected("a name that is not in use"))
        } else {
            Ok(cursor.take())
        }
    }

    /// An event's name in the file, and a name that no other event has. Inside `repeat`, a name
    /// passes from one event to the next.
    pub(super) fn event_name(&mut self, cursor: &mut Cursor<'a>) -> Parsed<(&'a str, Name)> {
        let is_event = matches!(
            self.names.get(cursor.peek()),
            Some(Named::Target(Target::Event(_)))
        );
        if !(self.is_repeating && is_event) {
            return self.new_name(cursor).map(|name| (name, name.into()));
        }
        let name = cursor.take();
        let mut unique = format!("{name}-{}", self.scenario.commands.len());
        while self.names.contains_key(&*unique) || !self.renamed.insert(Name::from(&unique)) {
            unique.push('_');
        }
        Ok((name, unique.into()))
    }

    pub(super) fn graph(&self, cursor: &mut Cursor<'a>) -> Parsed<GraphId> {
        self.lookup(cursor, "a graph", |named| match named {
            Named::Graph(id) => Some(id),
            _ => None,
        })
    }

    pub(super) fn span(&self, cursor: &mut Cursor<'a>) -> Parsed<Span> {
        let buffer = self.buffer(cursor)?;
        let mut span = Span::new(buffer, 0..self.scenario.buffers[buffer.index()].bytes);
        if cursor.accept("[") {
            if cursor.peek() != ".." {
                span.start = cursor.size("the first byte's offset")?;
            }
            cursor.require("..")?;
            if cursor.peek() != "]" {
                span.end = cursor.size("the offset past the last byte")?;
            }
            cursor.require("]")?;
        }
        Ok(span)
    }

    pub(super) fn span_with_byte(&self, cursor: &mut Cursor<'a>) -> Parsed<(Span, u8)> {
        let span = self.span(cursor)?;
        cursor.require("with")?;
        Ok((span, cursor.number("a byte from 0 to 255")?))
    }

    fn lookup<T>(
        &self,
        cursor: &mut Cursor<'a>,
        what: &str,
        pick: fn(Named) -> Option<T>,
    ) -> Parsed<T> {
        let found = self.names.get(cursor.peek()).copied().and_then(pick);
        let found =
            found.ok_or_else(|| cursor.expected(&format!("{what} named on an earlier line")))?;
        cursor.take();
        Ok(found)
    }

    pub(super) fn target(&self, cursor: &mut Cursor<'a>) -> Parsed<Target> {
        self.lookup(cursor, "an event or a queue", |named| {
            if let Named::Target(target) = named {
                Some(target)
            } else {
                None
            }
        })
    }

    pub(super) fn queue(&self, cursor: &mut Cursor<'a>) -> Parsed<QueueId> {
        self.lookup(cursor, "a queue", |named| {
            if let Named::Target(Target::Queue(id)) = named {
                Some(id)
            } else {
                None
            }
        })
    }

    pub(super) fn event(&self, cursor: &mut Cursor<'a>) -> Parsed<CommandId> {
        self.lookup(cursor, "an event", |named| {
            if let Named::Target(Target::Event(id)) = named {
                Some(id)
            } else {
                None
            }
        })
    }

    pub(super) fn buffer(&self, cursor: &mut Cursor<'a>) -> Parsed<BufferId> {
        self.lookup(cursor, "a buffer", |named| {
            if let Named::Buffer(id) = named {
                Some(id)
            } else {
                None
            }
        })
    }

    pub(super) fn gate(&self, cursor: &mut Cursor<'a>) -> Parsed<GateId> {
        self.lookup(cursor, "a gate", |named| {
            if let Named::Gate(id) = named {
                Some(id)
            } else {
                None
            }
        })
    }
}
