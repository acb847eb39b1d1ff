//! Inflight's simulated device as a Level Zero driver.
//!
//! Linked as a shared library and named in `ZE_ENABLE_ALT_DRIVERS`, this is loaded by the real
//! loader. The entry points in `api` check arguments and keep handles. A `stream` translates each
//! command onto the device of [`inflight_simulator`], which alone decides what runs when. A call
//! that is not simulated is refused and reported by name.
//!
//! An entry point takes `Option<&T>` where C has a pointer to one structure. It has the same ABI,
//! and the program vouches for it as it does to any driver.

#![allow(unsafe_code)]
#![allow(non_snake_case, reason = "entry points have their names in C")]

mod adapter;
mod api;
mod clock;
mod command;
mod entry;
mod event;
mod hardware;
mod module;
mod objects;
mod preload;
mod stream;
mod tables;
mod users;

/// A module for the `no_std` library that is preloaded into the program, under `cfg(preloaded)`.
pub const PRELOAD_SOURCE: &str = include_str!("preload.rs");

#[global_allocator]
static HEAP: inflight_simulator::Heap = inflight_simulator::Heap;
