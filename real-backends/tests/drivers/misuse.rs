//! Safe callers cannot reach the driver with what it must not be given.

use crate::rig::{Rig, copy, mix};
use inflight_model::backend::{Error, Result, Submission, Work};
use inflight_model::{Api, Backend, Feature, Hold, Place, QueueOptions, Span};
use inflight_real_backends::{Cuda, LevelZero, OpenCl, Sycl};

#[track_caller]
fn assert_misuse<T>(answer: Result<T>, cause: &str) {
    match answer.err() {
        Some(Error::Misuse(message)) => assert!(message.contains(cause), "{message}"),
        other => panic!("expected a refusal about {cause:?}, got {other:?}"),
    }
}

pub fn bad_ranges_are_refused(rig: &Rig) {
    let queue = rig.queue();
    let [x, host] = [Place::Device, Place::Host].map(|place| rig.buffer(place, &[0; 8]));
    let span = |buffer, start, end| Span { buffer, start, end };
    for (work, cause) in [
        (mix(&x, 9, 0), "not inside"),
        (mix(&host, 8, 0), "device buffers only"),
        (copy(&x, &x, 4), "overlap"),
        (
            Work::Copy {
                from: span(&x, 0, 4),
                to: span(&host, 0, 5),
            },
            "differ in length",
        ),
        (
            Work::Copy {
                from: span(&host, 0, 4),
                to: span(&host, 4, 8),
            },
            "at least one side",
        ),
        (
            Work::Fill {
                to: span(&x, 6, 2),
                pattern: &[0],
            },
            "not inside",
        ),
        (
            Work::Fill {
                to: span(&x, 1, 5),
                pattern: &[0, 0],
            },
            "multiples",
        ),
        (
            Work::Fill {
                to: span(&x, 0, 8),
                pattern: &[],
            },
            "1, 2 or 4",
        ),
    ] {
        assert_misuse(rig.submit(&queue, Submission::new(work)), cause);
    }
    for buffer in [&x, &host] {
        assert_misuse(rig.read(buffer, 1, &mut [0; 8]), "not inside");
        assert_misuse(rig.write(buffer, usize::MAX, &[0; 2]), "not inside");
    }
    for place in [Place::Device, Place::Host] {
        assert!(rig.bytes(&rig.buffer(place, &[]), 0).is_empty());
    }
}

/// Other programs share the memory, so running out makes a scenario a skip and not a finding.
pub fn too_much_memory_is_no_fault_of_the_driver(rig: &Rig) {
    for place in [Place::Device, Place::Host] {
        // NVIDIA's OpenCL allocates at the first use.
        let buffer = rig.create_buffer(place, 1 << 50);
        let refusal = buffer.and_then(|buffer| rig.write(&buffer, 0, &[0])).err();
        assert!(
            matches!(refusal, Some(Error::Unsupported(_))),
            "{refusal:?}"
        );
    }
}

/// On the typed backends, since an erased one refuses foreign handles by itself.
pub fn foreign_handles_are_refused(rig: &Rig) {
    match rig.api {
        Api::Cuda => twins_refuse_each_other(|| Cuda::open(rig.index)),
        Api::OpenCl => twins_refuse_each_other(|| OpenCl::open(rig.index)),
        Api::LevelZero => twins_refuse_each_other(|| LevelZero::open(rig.index)),
        Api::Sycl | Api::Full => twins_refuse_each_other(|| Sycl::open(rig.index)),
    }
}

fn twins_refuse_each_other<B: Backend>(open: impl Fn() -> Result<B>) {
    let (one, twin) = (open().unwrap(), open().unwrap());
    let queue = one.create_queue(QueueOptions::default()).unwrap();
    let (buffer, gate) = (
        twin.create_buffer(Place::Device, 8).unwrap(),
        twin.create_gate().unwrap(),
    );
    let marker = Submission::new(Work::Marker);
    let event = one.submit(&queue, marker).unwrap().unwrap();
    let (to, pattern, cause) = (Span::new(&buffer, 0..8), &[0], "another device");
    let fill = Submission::new(Work::Fill { to, pattern });
    assert_misuse(one.submit(&queue, fill), cause);
    assert_misuse(one.read(&buffer, 0, &mut [0; 8]), cause);
    assert_misuse(one.open_gate(&gate), cause);
    assert_misuse(twin.finish(&queue), cause);
    assert_misuse(twin.wait(&event), cause);
    one.wait(&event).unwrap();
}

pub fn kernels_cannot_be_held(rig: &Rig) {
    let (x, gate) = (
        rig.buffer(Place::Device, &[0; 8]),
        rig.create_gate().unwrap(),
    );
    let held = Submission {
        hold: Some(Hold::During(&gate)),
        ..Submission::new(mix(&x, 8, 0))
    };
    assert_eq!(
        rig.submit(&rig.queue(), held).err(),
        Some(Error::Lacks(Feature::HoldInKernel))
    );
}
