//! What is wrong with a run, and which of several things to report.

use crate::{
    log::{Label, Log, Row, Wait},
    outcome::Unfinished,
};
use inflight_model::{Access, CommandId, Span};
use inflight_races::Conflict;

#[derive(Clone, Debug)]
pub(crate) struct Panic {
    pub message: String,
    /// Empty if unknown.
    pub site: String,
    /// The first row that was logged after it.
    pub before: Option<Row>,
}

#[derive(Clone, Debug)]
pub(crate) enum Finding {
    Race(Conflict<Label>),
    /// An access to bytes that lie in the program's pool.
    UseInPool {
        used: Row,
        access: Access,
        freed: Row,
        bytes: Span,
    },
    Deadlock {
        waits: Vec<Wait>,
        others: usize,
    },
    EndlessPoll(Row, Option<CommandId>),
    /// A call that a lost device has refused again and again.
    EndlessRetry(Row),
    Panic(Panic),
    Returned(String),
    /// A kernel failed with no panic to show.
    Faulted(CommandId, String),
    /// A host task returned an error that the program never checked.
    Unchecked(CommandId, String),
}

impl Finding {
    fn is_about_memory(&self) -> bool {
        matches!(self, Self::Race(_) | Self::UseInPool { .. })
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    /// The finding, and the first row that was logged after it.
    first: Option<(Finding, Row)>,
    /// Races that would be reported in its place, unless unseen synchronisation orders them.
    suspects: Vec<Conflict<Label>>,
    unfinished: Option<Unfinished>,
    is_delayed: bool,
}

impl Findings {
    /// Keeps the first finding, unless this one is a race that came before it and may be its cause.
    pub fn add(&mut self, finding: Finding, log: &Log) {
        let counts = match (&self.first, &finding) {
            (None, _) => !self.is_over_limit() && (!self.is_delayed || finding.is_about_memory()),
            (Some((first, found)), Finding::Race(race)) if !first.is_about_memory() => {
                [&race.earlier, &race.later]
                    .iter()
                    .all(|it| log[it.label.row].issued < *found)
            }
            _ => false,
        };
        match finding {
            _ if !counts => {}
            Finding::Race(race) if race.is_suspect => self.suspects.push(race),
            Finding::Panic(Panic {
                before: Some(row), ..
            }) => self.first = Some((finding, row)),
            _ => self.first = Some((finding, log.next_row())),
        }
    }

    /// The run holds work back for so long that a correct program may time out. From now on, only
    /// races and uses after free count.
    pub fn delay(&mut self) {
        self.is_delayed = true;
    }

    pub fn first(&self) -> Option<&Finding> {
        self.first.as_ref().map(|first| &first.0)
    }

    pub fn suspects(&self) -> &[Conflict<Label>] {
        &self.suspects
    }

    /// The run cannot be a pass. A limit takes the place of any other reason.
    pub fn give_up(&mut self, why: Unfinished) {
        if self.unfinished.is_none() || matches!(why, Unfinished::Limit(_)) && !self.is_over_limit()
        {
            self.unfinished = Some(why);
        }
    }

    #[inline]
    pub fn unfinished(&self) -> Option<&Unfinished> {
        self.unfinished.as_ref()
    }

    fn is_over_limit(&self) -> bool {
        matches!(self.unfinished, Some(Unfinished::Limit(_)))
    }
}
