//! Refuses accesses that race, or that come after a release.

use super::{Ordering, View};
use crate::{Action, Unfit};
use inflight_model::{Access, Place, Rule, Span};
use inflight_races::VectorClock;

impl Ordering<'_> {
    pub(super) fn host_access(
        &mut self,
        view: &mut View,
        span: Span,
        access: Access,
        at: usize,
    ) -> Result<(), Unfit> {
        view.moment = self.allocator.next(Some(&view.moment), []);
        self.access(span, access, &view.moment, at)
    }

    pub(super) fn access(
        &mut self,
        span: Span,
        access: Access,
        moment: &VectorClock,
        at: usize,
    ) -> Result<(), Unfit> {
        if let Some(free) = self.freed[span.buffer.index()] {
            return Err(self.fault(
                Rule::UseAfterFree,
                at,
                &format!("comes after {}", self.quote(free)),
            ));
        }
        let Some(conflict) =
            self.shadows[span.buffer.index()].access(span.range(), access, moment, &at)
        else {
            return self.other_queue_using(span, access, moment, at).map_or(Ok(()), |earlier| {
                let buffer = &self.scenario.buffers[span.buffer.index()].name;
                let what = format!(
                    "is not ordered with {}, and this API leaves it undefined to change `{buffer}` while another queue uses any of it",
                    self.quote(earlier)
                );
                Err(self.fault(Rule::Race, at, &what))
            });
        };
        if self.steps[at].at.line == 0 && self.steps[conflict.earlier].at.line != 0 {
            return Err(self.unwaited(conflict.earlier));
        }
        let rule = if matches!(self.steps[at].action, Action::Free(_)) {
            Rule::UseAfterFree
        } else {
            Rule::Race
        };
        let bytes = self
            .scenario
            .span_text(Span::new(span.buffer, conflict.bytes));
        Err(self.fault(
            rule,
            at,
            &format!(
                "is not ordered with {}, and both touch `{bytes}`",
                self.quote(conflict.earlier)
            ),
        ))
    }

    /// A step on another queue whose use of the same buffer conflicts, where whole buffers count.
    fn other_queue_using(
        &mut self,
        span: Span,
        access: Access,
        moment: &VectorClock,
        at: usize,
    ) -> Option<usize> {
        let counts =
            !span.is_empty() && self.scenario.buffers[span.buffer.index()].place == Place::Device;
        let object = self
            .objects
            .get_mut(span.buffer.index())
            .filter(|_| counts)?;
        let earlier = object.access(0..1, access, moment, &at)?.earlier;
        let queue = |step: usize| match self.steps[step].action {
            Action::Submit(id) => Some(self.scenario.command(id).queue),
            _ => None,
        };
        (queue(earlier) != queue(at)).then_some(earlier)
    }
}
