//! What every library that `inflight run` loads into a program needs.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code)]
