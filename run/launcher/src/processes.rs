//! Starting and ending processes.
#![allow(unsafe_code)]

use libc::{c_int, pid_t};
use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};
use std::{
    io,
    mem::zeroed,
    os::unix::process::CommandExt,
    process::Command,
    ptr::{null, null_mut},
};

/// Which of the two processes [`fork_apart`] has returned in.
pub enum Forked {
    /// The one that called it, with the id of the new one.
    Parent(pid_t),
    /// The new one.
    Child(Group),
}

/// The process group that a child has left, unless that has no id in this namespace.
pub struct Group(Option<pid_t>);

/// Forks a process that signals to this one's group or name do not reach. It may still write to the
/// terminal. This fails if another thread is running.
pub fn fork_apart() -> io::Result<Forked> {
    if inflight_intercept::threads::others_exist() {
        return Err(io::Error::other("another thread is running"));
    }
    // SAFETY: with one thread, the child inherits no lock that is held. The other calls take
    // numbers and a string.
    unsafe {
        let child = succeed(libc::fork())?;
        if child != 0 {
            return Ok(Forked::Parent(child));
        }
        let group = Some(libc::getpgrp()).filter(|&group| group > 0 && libc::setpgid(0, 0) == 0);
        libc::prctl(libc::PR_SET_NAME, c"run-keeper".as_ptr());
        mask(libc::SIG_BLOCK, libc::SIGTTOU);
        Ok(Forked::Child(Group(group)))
    }
}

impl Group {
    /// Has `program` start in this group, where it gets the terminal's input and signals. The kernel
    /// kills it if the thread that spawns it ends.
    pub fn adopt(&self, program: &mut Command) {
        if let Some(group) = self.0 {
            program.process_group(group);
        }
        // SAFETY: these are bare system calls, which are safe between `fork` and `exec`.
        unsafe {
            program.pre_exec(|| {
                mask(libc::SIG_UNBLOCK, libc::SIGTTOU);
                succeed(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)).map(drop)
            })
        };
    }
}

/// Whether this process ignores `signal`, as it ignores `SIGHUP` under `nohup`.
pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid action, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn mask(how: c_int, signal: c_int) {
    // SAFETY: all zeros is the empty set, and the calls touch nothing else.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigprocmask(how, &set, null_mut());
    }
}

fn succeed(result: c_int) -> io::Result<c_int> {
    (result >= 0)
        .then_some(result)
        .ok_or_else(io::Error::last_os_error)
}

fn all() -> impl Iterator<Item = Stat> {
    let processes = all_processes().into_iter().flatten().flatten();
    processes.filter_map(|process| process.stat().ok())
}

/// The program, and those of its processes whose parents have ended. Until one is waited for, no
/// other process can get its id.
pub fn children() -> impl Iterator<Item = Pid> {
    let children = all().filter(|stat| Pid::from_raw(stat.ppid) == Some(getpid()));
    children.filter_map(|stat| Pid::from_raw(stat.pid))
}

/// All the processes of the program.
pub fn descendants() -> Vec<(Process, Stat)> {
    let mut others = Vec::from_iter(all());
    let (mut parents, mut found) = (vec![getpid().as_raw_pid()], Vec::new());
    while let Some(parent) = parents.pop() {
        for stat in others.extract_if(.., |stat| stat.ppid == parent) {
            parents.push(stat.pid);
            found.extend(Process::new(stat.pid).ok().map(|process| (process, stat)));
        }
    }
    found
}

/// Kills what is left of the program, a generation at a time.
pub fn end_descendants() {
    let kill = |pid: &Pid| kill_process(*pid, Signal::KILL).is_ok();
    while let killed @ 1.. = children().filter(kill).count() {
        (0..killed).for_each(|_| _ = wait(WaitOptions::empty()));
    }
}
