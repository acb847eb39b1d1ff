//! The processes of the program, as children of this one.

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, wait, waitid,
};
use std::fs;

/// The program, and those of its processes whose parents have ended. Until one is waited for, no
/// other process can get its id.
pub fn children() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|&pid| {
            let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), look).is_ok()
        })
}

/// Kills what is left of the program, a generation at a time.
pub fn end_descendants() {
    let kill = |pid: &Pid| kill_process(*pid, Signal::KILL).is_ok();
    while let killed @ 1.. = children().filter(kill).count() {
        (0..killed).for_each(|_| _ = wait(WaitOptions::empty()));
    }
}
