//! Stamps are the device's own.

use crate::rig::{Rig, mix};
use inflight_model::backend::{Error, Work};
use inflight_model::{Backend, Feature, Hold, Nanos, Place};
use std::{thread, time::Duration};

pub fn stamps_span_a_held_kernel(rig: &Rig) {
    let (queue, gate) = (rig.profiling_queue(), rig.create_gate().unwrap());
    let x = rig.buffer(Place::Device, &[0; 8]);
    let before = rig.device_time().unwrap();
    let first = rig.start(&queue, mix(&x, 8, 1), &[], None);
    rig.wait(&first).unwrap();
    let can_spin = rig.describe().contract.has(Feature::HoldInKernel);
    let hold = if can_spin {
        Hold::During(&gate)
    } else {
        Hold::Before(&gate)
    };
    let held = rig.start(&queue, mix(&x, 8, 2), &[], Some(hold));
    rig.assert_held(&[&held]);
    if !rig.describe().contract.stamps_block {
        assert_eq!(rig.stamps(&held), Err(Error::NotReady));
    }
    drop(gate);
    rig.wait(&held).unwrap();
    let after = rig.device_time().unwrap();

    let [first, held] = [first, held].map(|event| rig.stamps(&event).unwrap());
    assert!(
        first.start <= first.end && held.start <= held.end,
        "{first:?} {held:?}"
    );
    assert!(
        held.end - first.end >= Nanos::millis(29),
        "{first:?} {held:?}"
    );
    assert!(
        before.is_none_or(|before| before <= first.start + first.error),
        "{before:?} {first:?}"
    );
    assert!(
        after.is_none_or(|after| held.end <= after + held.error),
        "{held:?} {after:?}"
    );

    let unprofiled = rig.start(&rig.queue(), mix(&x, 8, 3), &[], None);
    rig.wait(&unprofiled).unwrap();
    assert_eq!(rig.stamps(&unprofiled), Err(Error::ProfilingOff));
}

/// The second command moves CUDA's base event past the first.
pub fn stamps_can_be_asked_for_late(rig: &Rig) {
    let queue = rig.profiling_queue();
    let early = rig.start(&queue, Work::Marker, &[], None);
    rig.wait(&early).unwrap();
    let at_once = rig.stamps(&early).unwrap();
    thread::sleep(Duration::from_millis(1_100));
    let late = rig.start(&queue, Work::Marker, &[], None);
    rig.wait(&late).unwrap();
    assert!(rig.stamps(&late).unwrap().start - at_once.end > Nanos::millis(1_090));
    let again = rig.stamps(&early).unwrap();
    assert!(
        again.start.0.abs_diff(at_once.start.0) <= again.error.0,
        "{at_once:?} {again:?}"
    );
}
