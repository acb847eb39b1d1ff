//! Runs blocks. The threads of a block that stand at the same operation form a group, which takes
//! each operation together.

mod block;
mod bus;
mod lanes;
mod print;
mod reach;
mod registers;
mod spin;
mod step;
mod sync;

pub use block::{Block, Stop};
pub use bus::Bus;
pub use spin::Polls;

use crate::program::Program;
use crate::{Clock, FaultKind};

/// What one call of [`Launch::run`](crate::Launch::run) gives its blocks, and takes from them.
pub struct Slice<'a> {
    pub program: &'a Program,
    pub bus: Bus<'a>,
    pub clock: Clock,
    pub steps_left: u64,
    pub printed: Vec<u8>,
    /// How long `printed` may grow.
    pub print_room: usize,
}

/// A fault, and the thread that met it.
type Trip = Box<(usize, FaultKind)>;
