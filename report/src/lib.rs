//! The rules that findings name, and findings as people read them.

mod page;
mod report;
mod rule;

pub use page::Page;
pub use report::{Found, Layer, Report, Row, Step, Timeline, printable};
pub use rule::{Rule, Rules, Verdict};
