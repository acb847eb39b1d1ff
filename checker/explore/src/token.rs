//! The text that replays one run.
//!
//! Version 1 is `x1-POLLS-FAULTS-SWITCHES`, then `-POSITION.CHOICE` for each choice that was not 0.

use std::{fmt, str::FromStr};

const VERSION: &str = "x1";
/// The bits that have a meaning. A new kind of choice needs a new one, since it moves positions.
const SWITCHES: u32 = 0b1011_1111;

/// The settings that decide which choices a run offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Branching {
    pub polls: u32,
    pub faults: u32,
    /// Whether a fault may lose the device.
    pub losses: bool,
    pub stalls: bool,
    pub atomic_orders: bool,
    /// Whether other threads may go before an unlock.
    pub unlock_turns: bool,
    /// Whether they may go before the count of an `Arc` changes.
    pub owner_turns: bool,
    /// Whether a polling loop may be starved, and the device be lost at any point of the model.
    pub extended: bool,
    /// Whether queues may use different bytes of one buffer with no order between them.
    pub shares_buffers: bool,
}

/// A choice that was not the first on offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deviation {
    pub position: u32,
    pub choice: u32,
}

/// The choices of one run, for [`Explorer::replay`](super::Explorer::replay). It prints and parses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub(crate) branching: Branching,
    pub(crate) deviations: Vec<Deviation>,
}

/// Why a text is not a [`Token`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    /// It was printed by another version or another tool.
    #[error("the replay token starts with {0:?}, and this version of explore reads {VERSION:?}")]
    Version(String),
    /// It was changed or cut short.
    #[error("the replay token is damaged or incomplete")]
    Damaged,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Branching { polls, faults, .. }, branching) = (self.branching, self.branching);
        let switches = u8::from(branching.stalls)
            | u8::from(branching.atomic_orders) << 1
            | u8::from(branching.unlock_turns) << 2
            | u8::from(branching.owner_turns) << 3
            | u8::from(!branching.losses) << 4
            | u8::from(branching.extended) << 5
            | u8::from(!branching.shares_buffers) << 7;
        write!(f, "{VERSION}-{polls}-{faults}-{switches}")?;
        self.deviations
            .iter()
            .try_for_each(|Deviation { position, choice }| write!(f, "-{position}.{choice}"))
    }
}

impl FromStr for Token {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        let mut fields = text.trim().split('-');
        let version = fields.next().unwrap_or_default();
        if !version.eq_ignore_ascii_case(VERSION) {
            return Err(TokenError::Version(version.into()));
        }
        parse(fields).ok_or(TokenError::Damaged)
    }
}

fn parse<'a>(mut fields: impl Iterator<Item = &'a str>) -> Option<Token> {
    let mut number = || fields.next()?.parse::<u32>().ok();
    let (polls, faults, switches) = (
        number()?,
        number()?,
        number().filter(|bits| bits & !SWITCHES == 0)?,
    );
    let deviations = fields.map(|field| {
        let (position, choice) = field.split_once('.')?;
        Some(Deviation {
            position: position.parse().ok()?,
            choice: choice.parse().ok().filter(|choice| *choice != 0)?,
        })
    });
    let deviations: Vec<_> = deviations.collect::<Option<_>>()?;
    let is_ordered = deviations.is_sorted_by(|a, b| a.position < b.position);
    is_ordered.then_some(Token {
        branching: Branching {
            polls,
            faults,
            losses: switches & 16 == 0,
            stalls: switches & 1 != 0,
            atomic_orders: switches & 2 != 0,
            unlock_turns: switches & 4 != 0,
            owner_turns: switches & 8 != 0,
            extended: switches & 32 != 0,
            shares_buffers: switches & 128 == 0,
        },
        deviations,
    })
}
