//! Names for the parts of generated and shrunk scenarios.

use inflight_scenario::Name;
use std::sync::LazyLock;

/// Formatting a name would cost more than generating its command.
struct Table(char, LazyLock<Vec<Name>>);

impl Table {
    fn name(&self, at: usize) -> Name {
        self.1.get(at).cloned().unwrap_or_else(|| spell(self.0, at))
    }
}

fn spell(letter: char, at: usize) -> Name {
    format!("{letter}{}", at + 1).into()
}

macro_rules! names {
    ($($function:ident $letter:literal),*) => {$(
        pub(crate) fn $function(at: usize) -> Name {
            static TABLE: Table =
                Table($letter, LazyLock::new(|| (0..128).map(|at| spell($letter, at)).collect()));
            TABLE.name(at)
        }
    )*};
}

names!(queue 'q', buffer 'x', gate 'g', event 'e');
