//! The suite, the watchdog and the workers, through the public interface.

mod stalls;
mod suite;
mod wait_lists;
