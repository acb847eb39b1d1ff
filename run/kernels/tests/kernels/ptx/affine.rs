//! Values that are computed once for a block, against the same values computed thread by thread.

use crate::device::{Device, kernel};
use inflight_kernels::{Geometry, Status};
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

/// `R` is a 32-bit register, `X` a 64-bit one, and `K` a constant.
const INSTRUCTIONS: [&str; 26] = [
    "add.u32 R, R, R",
    "add.u32 R, R, K",
    "sub.u32 R, K, R",
    "mul.lo.u32 R, R, K",
    "mad.lo.u32 R, R, K, R",
    "shl.b32 R, R, K",
    "shr.u32 R, R, K",
    "shr.s32 R, R, K",
    "and.b32 R, R, K",
    "or.b32 R, K, R",
    "xor.b32 R, R, K",
    "min.s32 R, R, K",
    "max.u32 R, R, R",
    "div.u32 R, R, K",
    "rem.s32 R, R, K",
    "cvt.s32.s8 R, R",
    "cvt.u32.u64 R, X",
    "cvt.s64.s32 X, R",
    "cvt.u64.u32 X, R",
    "mul.wide.s32 X, R, K",
    "mul.wide.u32 X, K, R",
    "add.s64 X, X, X",
    "shr.s64 X, X, K",
    "setp.lt.s32 p, R, K; selp.b32 R, R, R, p",
    "setp.ge.u64 p, X, K; @p add.u32 R, R, 1",
    "setp.ne.u32 p, R, R; @p mov.u64 X, K",
];
const CONSTANTS: [i64; 14] = [
    0,
    1,
    2,
    4,
    7,
    15,
    31,
    64,
    255,
    1000,
    -1,
    -16,
    0x7fff_fff0,
    -0x7fff_fff0,
];

fn program(seed: u64) -> String {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut pick = |count: usize| random.next_u32() as usize % count;
    let mut text = String::new();
    for _ in 0..6 {
        for letter in INSTRUCTIONS[pick(INSTRUCTIONS.len())].chars().chain([';']) {
            text += &match letter {
                'R' => format!("r{}", pick(3)),
                'X' => format!("x{}", pick(2)),
                'K' => CONSTANTS[pick(CONSTANTS.len())].to_string(),
                letter => letter.to_string(),
            };
        }
    }
    text
}

#[test]
fn random_integer_programs_give_the_same_from_indices_as_from_memory() {
    let start = "mad.lo.u32 i, %tid.z, %ntid.y, %tid.y; mad.lo.u32 i, i, %ntid.x, %tid.x; mad.wide.u32 at, i, 32, base;
        mov.u32 r0, %tid.x; mov.u32 r1, %tid.y; mov.u32 r2, i; cvt.u64.u32 x0, %tid.z; cvt.u64.u32 x1, i;";
    let store = "st.v4.u32 [at], {r0, r1, r2, 0}; st.v2.u64 [at+16], {x0, x1};";
    let load = "ld.v4.u32 {r0, r1, r2, r3}, [at]; ld.v2.u64 {x0, x1}, [at+16];";
    for seed in 0..800 {
        let block = [[16, 1, 1], [4, 4, 1], [1, 8, 2], [2, 2, 4]][seed as usize % 4];
        let geometry = Geometry {
            grid: [1; 3],
            block,
            shared_bytes: 0,
        };
        let program = program(seed);
        let results = ["", &format!("{store}{load}")].map(|through_memory| {
            let (mut device, module) = (
                Device::new(&[&[0; 512]]),
                kernel(&format!("{start}{through_memory}{program}{store}")),
            );
            assert_eq!(device.run(&module, "k", geometry).status, Status::Finished);
            device.bytes(0)
        });
        assert!(results[0] == results[1], "{block:?} {program}");
    }
}
