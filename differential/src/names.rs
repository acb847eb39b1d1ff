//! Names for the parts of generated and shrunk scenarios.

use inflight_scenario::Name;
use smol_str::format_smolstr;

pub fn queue(at: usize) -> Name {
    format_smolstr!("q{}", at + 1)
}

pub fn buffer(at: usize) -> Name {
    format_smolstr!("x{}", at + 1)
}

pub fn gate(at: usize) -> Name {
    format_smolstr!("g{}", at + 1)
}

pub fn event(at: usize) -> Name {
    format_smolstr!("e{}", at + 1)
}

pub fn graph(at: usize) -> Name {
    format_smolstr!("graph{}", at + 1)
}
