//! Tests of the PTX interpreter.

mod accesses;
mod cases;
mod device;
mod hardware;
mod reading;
mod running;
