//! Places in text files, and errors that point at them.

/// A place in a text file, counted from 1. Zero stands for a step that no file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// The line.
    pub line: u32,
    /// The character within the line.
    pub column: u32,
}

/// Why a scenario or a history was refused. Displays as `line:column: message`, to follow a path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}: {}", at.line, at.column, inflight_report::printable(message))]
pub struct Malformed {
    /// Where.
    pub at: Position,
    /// What was expected there.
    pub message: String,
}

impl Position {
    /// An error at this place.
    pub fn error(self, message: impl Into<String>) -> Malformed {
        Malformed {
            at: self,
            message: message.into(),
        }
    }
}

/// The lines of a text with their numbers, whichever line ending it has and less any byte-order mark.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let text = text.trim_start_matches('\u{feff}');
    (1..).zip(
        text.lines()
            .flat_map(|line| line.trim_end_matches('\r').split('\r')),
    )
}
