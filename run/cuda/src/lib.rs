//! `libcuda` on the simulated device: CUDA's driver API as a translation onto the model.
//!
//! This crate has no Rust interface. Linked into a shared library, it exports the functions of
//! `cuda.h`, each with the contract stated there. It simulates what that header promises, and
//! refuses by name what it does not simulate.
#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
#![allow(unsafe_code)]

#[macro_use]
mod entry;

mod api;
mod context;
mod device;
mod error;
mod kernel;
mod memory;
mod module;
mod state;
mod stream;
mod sys;

#[global_allocator]
static HEAP: inflight_simulator::Heap = inflight_simulator::Heap;
