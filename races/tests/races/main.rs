//! Vector clocks, shadow memory and the detector, against brute force.

mod detector;
mod happens_before;
mod masks;
mod shadow;
