//! Inflight's simulated device as a Level Zero driver.
//!
//! Linked as a shared library and named in `ZE_ENABLE_ALT_DRIVERS`, this is loaded by the real
//! loader. It checks arguments, keeps handles, and translates each command onto the device of
//! [`inflight_simulator`], which alone decides what runs when. A call that is not simulated is
//! refused and reported by name.
//!
//! An entry point takes `Option<&T>` or `Out<T>` where C has a pointer to one value. They have the
//! same ABI, and the program vouches for them as it does to any driver.

#![allow(unsafe_code)]
#![allow(non_snake_case, reason = "entry points have their names in C")]

mod append;
mod clock;
mod device;
mod driver;
mod entry;
mod event;
mod handles;
mod host_kernels;
mod kernel;
mod list;
mod memory;
mod queue;
mod spirv;
mod stream;
mod tables;

#[global_allocator]
static HEAP: inflight_simulator::Heap = inflight_simulator::Heap;
