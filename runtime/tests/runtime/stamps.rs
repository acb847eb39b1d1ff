//! The order of stamps, and what they cost.

use crate::{
    eventually, sim,
    spy::{Live, Spy},
};
use inflight_model::Api;
use inflight_runtime::{Device, Order, Queue, QueueOptions};
use inflight_sim_backend::SimOptions;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

fn profiling_queues(options: SimOptions) -> ([Queue; 2], Arc<Live>) {
    let (spy, live) = Spy::on(sim(options));
    let (device, order, profiling) = (Device::new(spy), Order::InOrder, true);
    let queue = || device.queue_with(QueueOptions { order, profiling });
    ([queue().unwrap(), queue().unwrap()], live)
}

/// NVIDIA's OpenCL gives such stamps to a marker that waits for another queue.
#[test]
fn a_command_starts_after_its_dependencies_although_the_driver_says_otherwise() {
    for (lane, asks_backwards) in [(0, false), (0, true), (1, false), (1, true)] {
        let (queues, live) = profiling_queues(SimOptions::unhelpful(Api::OpenCl.contract()));
        live.starts_early.set(2).unwrap();
        let nap = |_: &mut _| std::thread::sleep(Duration::from_millis(5));
        let nap = queues[0].device().rust_kernel(nap).unwrap();
        let first = queues[0].run(&nap, &[]).unwrap();
        // The order must also hold through a command whose stamps nobody can ask for.
        queues[lane].after([&first]).marker().unwrap();
        let last = queues[lane].marker().unwrap();
        if asks_backwards {
            last.profile().unwrap();
        }
        let (first, last) = (first.profile().unwrap(), last.profile().unwrap());
        assert!(first.end <= last.start, "{first:?} {last:?}");
    }
}

#[test]
fn the_driver_is_asked_for_no_stamps_until_someone_wants_them() {
    let ([queue, _], live) = profiling_queues(SimOptions::eager(Api::Cuda.contract()));
    let markers = (0..1_000).map(|_| queue.marker().unwrap());
    let kept: Vec<_> = markers.step_by(100).collect();
    queue.wait().unwrap();
    assert_eq!(live.stamp_queries.load(Relaxed), 0);
    let profiles = kept.iter().rev().map(|event| event.profile().unwrap());
    assert!(profiles.is_sorted_by(|later, earlier| earlier.end <= later.start));
    assert_eq!(live.stamp_queries.load(Relaxed), kept.len());
}

#[test]
fn an_event_that_is_kept_does_not_keep_all_that_follow_it() {
    let ([queue, _], live) = profiling_queues(SimOptions::eager(Api::Cuda.contract()));
    let kept = queue.marker().unwrap();
    (0..10_000).for_each(|_| queue.without_event().marker().unwrap());
    eventually(|| live.events() < 5_000);
    assert!(kept.profile().is_ok());
}
