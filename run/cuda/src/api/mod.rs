//! The entry points, grouped as in the manual. They use the rest of the crate, and not one another.

mod context;
mod copy;
mod device;
mod event;
mod function;
mod launch;
mod lookup;
mod memory;
mod module;
mod pointer;
mod pool;
mod refused;
mod stream;
mod stream_work;
