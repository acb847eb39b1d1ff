//! Commands compute what the model says.

use crate::rig::Rig;
use inflight_model::backend::{
    Arg, Error, Event, Grid, KernelSource, Launch, Mix, Submission, Vouched, Work,
};
use inflight_model::{Access, Api, Backend, Place, Route, Span};

fn noise(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i * 7 + i / 251) as u8).collect()
}

pub fn mixes_agree_with_the_model(rig: &Rig) {
    let queue = rig.queue();
    for (output_len, input_len) in [
        (0, 5),
        (1, 0),
        (63, 7),
        (64, 200),
        (5_000, 1),
        (100_003, 333),
    ] {
        let (mut expected, source) = (noise(output_len + 5), noise(input_len + 9));
        let [output, input] = [&expected, &source].map(|bytes| rig.buffer(Place::Device, bytes));
        let work = Work::Mix(Mix {
            input: Some(Span::new(&input, 9..9 + input_len)),
            output: Some(Span::new(&output, 3..3 + output_len)),
            salt: 201,
            faults: false,
        });
        rig.wait(&rig.start(&queue, work, &[], None)).unwrap();
        inflight_model::mix(&mut expected[3..3 + output_len], &source[9..], 201);
        assert!(
            rig.bytes(&output, expected.len()) == expected,
            "{output_len} bytes"
        );
    }
    let idle = Work::Mix(Mix {
        input: None,
        output: None,
        salt: 0,
        faults: false,
    });
    rig.wait(&rig.start(&queue, idle, &[], None)).unwrap();
}

pub fn fills_and_copies_move_the_right_bytes(rig: &Rig) {
    for route in [Route::General, Route::Shortcut] {
        let queue = rig.queue();
        let [x, y] = [0, 0].map(|byte| rig.buffer(Place::Device, &[byte; 16]));
        let host = rig.buffer(Place::Host, &[9; 20]);
        let span = Span::new;
        for work in [
            Work::Fill {
                to: span(&x, 1..4),
                pattern: &[1],
            },
            Work::Fill {
                to: span(&x, 4..8),
                pattern: &[2, 3],
            },
            Work::Fill {
                to: span(&x, 8..12),
                pattern: &[4, 5, 6, 7],
            },
            Work::Copy {
                from: span(&host, 17..19),
                to: span(&x, 13..15),
            },
            Work::Copy {
                from: span(&x, 1..16),
                to: span(&y, 0..15),
            },
            Work::Copy {
                from: span(&y, 0..16),
                to: span(&host, 1..17),
            },
        ] {
            let eventless = Submission {
                event: Event::None,
                route,
                ..Submission::new(work)
            };
            assert!(rig.submit(&queue, eventless).unwrap().is_none());
        }
        rig.finish(&queue).unwrap();
        assert_eq!(
            rig.bytes(&host, 18),
            [9, 1, 1, 1, 2, 3, 2, 3, 4, 5, 6, 7, 0, 9, 9, 0, 0, 9]
        );
    }
}

const STORE_PTX: &str = ".version 6.0\n.target sm_50\n.address_size 64
.visible .entry store(.param .u64 to, .param .u32 value) {
    .reg .b64 %at; .reg .b32 %byte, %i;
    ld.param.u64 %at, [to]; ld.param.u32 %byte, [value]; mov.u32 %i, %ctaid.y;
    mad.wide.u32 %at, %i, 1, %at; st.global.u8 [%at], %byte; ret;
}";
const STORE_CL: &str =
    "kernel void store(global uchar *to, uint value) { to[get_group_id(1)] = value; }";

#[allow(unsafe_code)]
pub fn a_users_kernel_runs_on_part_of_a_buffer(rig: &Rig) {
    let (ptx, opencl) = (
        KernelSource::Ptx(STORE_PTX.into()),
        KernelSource::OpenClC(STORE_CL.into()),
    );
    let (source, foreign, broken) = match rig.describe().contract.api {
        Api::Cuda => (
            ptx,
            opencl,
            KernelSource::Ptx(STORE_PTX.replace("ret", "nonsense")),
        ),
        _ => (
            opencl,
            ptx,
            KernelSource::OpenClC(STORE_CL.replace("= value", "= nonsense")),
        ),
    };
    assert!(matches!(
        rig.load_kernel(&foreign, "store"),
        Err(Error::Unsupported(_))
    ));
    assert!(matches!(
        rig.load_kernel(&source, "absent"),
        Err(Error::Driver { .. })
    ));
    let log = rig.load_kernel(&broken, "store").unwrap_err().to_string();
    assert!(log.contains("nonsense"), "{log}");

    let (queue, buffer) = (rig.queue(), rig.buffer(Place::Device, &[0; 4100]));
    let (kernel, value) = (
        rig.load_kernel(&source, "store").unwrap(),
        7u32.to_ne_bytes(),
    );
    let args = [
        Arg::Buffer(Span::new(&buffer, 4096..4099), Access::Write),
        Arg::Value(&value),
    ];
    let grid = Grid {
        groups: [1, 3, 1],
        group_size: [1; 3],
    };
    let launch = |kernel, grid, args, vouched| {
        Work::Launch(Launch {
            kernel,
            grid,
            args,
            vouched,
        })
    };
    // SAFETY: these are the kernel's arguments, and each of three groups stores one byte.
    let vouched = || unsafe { Vouched::new(&kernel, grid, &args) };
    let (other_kernel, other_args) = (rig.load_kernel(&source, "store").unwrap(), args);
    let larger = Grid {
        groups: [1, 4, 1],
        ..grid
    };
    for unvouched in [
        launch(&kernel, grid, &args, Vouched::for_closure()),
        launch(&other_kernel, grid, &args, vouched()),
        launch(&kernel, larger, &args, vouched()),
        launch(&kernel, grid, &other_args, vouched()),
    ] {
        let refusal = rig.submit(&queue, Submission::new(unvouched));
        assert!(matches!(refusal, Err(Error::Misuse(_))));
    }
    let wrapped = Submission::new(launch(&kernel, grid, &args, vouched()));
    let swapped = wrapped.forward((&**rig, &queue), Ok, |_| Ok(&other_kernel), Ok, Ok, Ok);
    assert!(matches!(swapped, Err(Error::Misuse(_))));
    rig.wait(&rig.start(&queue, launch(&kernel, grid, &args, vouched()), &[], None))
        .unwrap();
    assert_eq!(rig.bytes(&buffer, 4100)[4095..], [0, 7, 7, 7, 0]);
}

/// `kernel void k(global uint *to) { *to = 7; }`, one instruction a row: its opcode, then operands.
const STORE_SPIR_V: &[&[u32]] = &[
    &[17, 4],                 // OpCapability Addresses
    &[17, 6],                 // OpCapability Kernel
    &[14, 2, 2],              // OpMemoryModel Physical64 OpenCL
    &[15, 6, 1, b'k' as u32], // OpEntryPoint Kernel %1 "k"
    &[19, 2],                 // %2 = OpTypeVoid
    &[21, 3, 32, 0],          // %3 = OpTypeInt 32 0
    &[32, 4, 5, 3],           // %4 = OpTypePointer CrossWorkgroup %3
    &[33, 5, 2, 4],           // %5 = OpTypeFunction %2 %4
    &[43, 3, 6, 7],           // %6 = OpConstant %3 7
    &[54, 2, 1, 0, 5],        // %1 = OpFunction %2 None %5
    &[55, 4, 7],              // %7 = OpFunctionParameter %4
    &[248, 8],                // %8 = OpLabel
    &[62, 7, 6],              // OpStore %7 %6
    &[253],                   // OpReturn
    &[56],                    // OpFunctionEnd
];

#[allow(unsafe_code)]
pub fn a_spir_v_kernel_runs(rig: &Rig) {
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, 9, 0];
    for row in STORE_SPIR_V {
        words.push((row.len() as u32) << 16 | row[0]);
        words.extend(&row[1..]);
    }
    let module = crate::level_zero::spir_v(&Vec::from_iter(
        words.into_iter().flat_map(u32::to_ne_bytes),
    ));
    let (queue, buffer) = (rig.queue(), rig.buffer(Place::Device, &[0; 4]));
    let kernel = &rig.load_kernel(&module, "k").unwrap();
    let grid = Grid {
        groups: [1; 3],
        group_size: [1; 3],
    };
    let args = &[Arg::Buffer(Span::new(&buffer, 0..4), Access::Write)];
    let launch = Launch {
        kernel,
        grid,
        args,
        // SAFETY: the kernel takes one pointer, and stores four bytes there.
        vouched: unsafe { Vouched::new(kernel, grid, args) },
    };
    rig.wait(&rig.start(&queue, Work::Launch(launch), &[], None))
        .unwrap();
    assert_eq!(rig.bytes(&buffer, 4), 7u32.to_ne_bytes());
}
