//! The detector against brute force.

mod detector;
mod masks;
