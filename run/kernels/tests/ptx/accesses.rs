//! The record of what a launch touches.

use crate::device::{Device, address, kernel, line};
use inflight_kernels::AccessKind::{self, AtomicRead, AtomicWrite, Read, Write};
use inflight_kernels::{Geometry, Status};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use std::ops::Range;

fn accesses(body: &str, buffer: &[u8], geometry: Geometry) -> Vec<(AccessKind, Range<usize>)> {
    let progress = Device::new(&[buffer]).run(&kernel(body), "k", geometry);
    assert_eq!(progress.status, Status::Finished);
    assert!(
        progress
            .accesses
            .iter()
            .all(|access| access.allocation == address(0))
    );
    progress
        .accesses
        .into_iter()
        .map(|access| (access.kind, access.range))
        .collect()
}

#[test]
fn neighbouring_accesses_of_all_blocks_become_one_range() {
    let body = "setp.ge.u32 p, i, 2500; @p ret; mad.wide.u32 at, i, 4, base;
        ld.global.u32 r0, [at]; st.u32 [at+12], r0;";
    assert_eq!(
        accesses(body, &[0; 10_012], line(30, 100)),
        [(Read, 0..10_000), (Write, 12..10_012)]
    );
}

#[test]
fn strided_accesses_leave_their_gaps() {
    let body = "mad.wide.u32 at, i, 6, base; st.global.v2.u8 [at+2], {1, 2};";
    let expected: Vec<_> = (0..2048).map(|i| (Write, 6 * i + 2..6 * i + 4)).collect();
    assert_eq!(accesses(body, &[0; 6 * 2048], line(2, 1024)), expected);
}

#[test]
fn strong_accesses_are_atomic_and_private_ones_are_not_recorded() {
    let body = ".shared .b32 s; .local .b32 l; st.shared.u32 [s], 1; st.u32 [l], 1;
        ld.volatile.u32 r0, [base]; ld.acquire.gpu.u32 r0, [base+4]; ld.global.cg.u32 r0, [base+8];
        red.add.u32 [base+12], 1; st.release.sys.u32 [base+16], 1;";
    assert_eq!(
        accesses(body, &[0; 20], line(1, 3)),
        [(Read, 8..12), (AtomicRead, 0..8), (AtomicWrite, 12..20)]
    );
}

#[test]
fn scattered_writes_of_diverged_threads_are_exactly_the_bytes_changed() {
    let body = "mad.wide.u32 at, i, 4, base; ld.u32 r0, [at]; and.b32 r1, r0, 1; setp.eq.u32 p, r1, 0;
        shr.u32 r0, r0, 20; mad.wide.u32 at, r0, 4, base; @p st.u32 [at+4096], -1; @!p st.u8 [at+4097], -1;";
    for seed in 0..8 {
        let mut buffer = vec![0; 4096 + 16_384];
        Xoshiro256PlusPlus::seed_from_u64(seed).fill_bytes(&mut buffer[..4096]);
        let mut device = Device::new(&[&buffer]);
        let progress = device.run(&kernel(body), "k", line(4, 250));
        let writes = progress
            .accesses
            .into_iter()
            .filter(|access| access.kind == Write);
        let recorded: Vec<usize> = writes.flat_map(|access| access.range).collect();
        let after = device.bytes(0);
        let changed: Vec<usize> = (0..buffer.len())
            .filter(|&at| buffer[at] != after[at])
            .collect();
        assert!(changed.len() > 1000);
        assert_eq!(recorded, changed);
    }
}

#[test]
fn one_instruction_may_reach_several_allocations() {
    let body = "cvt.u64.u32 at, i; shl.b64 at, at, 32; add.u64 at, at, base; st.u8 [at+1], 7;";
    let progress = Device::new(&[&[0; 2], &[0; 2]]).run(&kernel(body), "k", line(1, 2));
    let touched: Vec<_> = progress
        .accesses
        .into_iter()
        .map(|access| (access.allocation, access.range))
        .collect();
    assert_eq!(touched, [(address(0), 1..2), (address(1), 1..2)]);
}
