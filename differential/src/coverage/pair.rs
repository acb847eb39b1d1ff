//! Two commands and the dependency between them.

use inflight_model::{Kind, history::Submit};
use std::fmt;
use strum::{Display, EnumCount, EnumIter};

/// A sort of command, as far as a driver may treat its order differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Shape {
    Kernel,
    Copy,
    Fill,
    ZeroBytes,
    HostTask,
    Marker,
    Barrier,
}

impl Shape {
    pub fn of(submit: &Submit) -> Option<Self> {
        Some(match submit.kind {
            _ if submit.zero_bytes => Self::ZeroBytes,
            Kind::Kernel => Self::Kernel,
            Kind::Copy => Self::Copy,
            Kind::Fill => Self::Fill,
            Kind::HostTask => Self::HostTask,
            Kind::Marker => Self::Marker,
            Kind::Barrier => Self::Barrier,
            Kind::Blank => return None,
        })
    }
}

/// What makes one command depend on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumCount, EnumIter)]
pub(super) enum Link {
    #[strum(serialize = "queue order")]
    Queue,
    #[strum(serialize = "wait list")]
    WaitList,
}

/// Two sorts of command, and what orders them. Displays as `copy then marker by wait list`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub(super) earlier: Shape,
    pub(super) later: Shape,
    pub(super) link: Link,
}

impl Pair {
    pub(super) const COUNT: usize = Shape::COUNT * Shape::COUNT * Link::COUNT;

    pub(super) fn index(self) -> usize {
        (self.earlier as usize * Shape::COUNT + self.later as usize) * Link::COUNT
            + self.link as usize
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} then {} by {}", self.earlier, self.later, self.link)
    }
}
