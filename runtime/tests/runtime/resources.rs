//! What the runtime keeps alive, and for how long.

use crate::{APIS, ORDERS, eventually, lazy, sim, spinning, spy::Spy};
use inflight_model::{
    Api, Backend, Place, Span,
    backend::{Submission, Work},
};
use inflight_runtime::{Device, QueueOptions, Runtime};
use inflight_sim_backend::SimOptions;
use std::{
    sync::{atomic::Ordering::Relaxed, mpsc},
    time::Duration,
};

#[test]
fn dropping_every_handle_cancels_nothing_and_leaks_nothing() {
    let (spy, live) = Spy::on(sim(SimOptions::unhelpful(Api::LevelZero.contract())));
    let device = Device::new(spy);
    let (queue, gate) = (device.queue().unwrap(), device.gate().unwrap());
    let (x, host) = (device.buffer(1).unwrap(), device.host_buffer(1).unwrap());
    queue.held_by(&gate).fill(&x, 7u8).unwrap();
    queue.copy(&x, &host).unwrap();
    let (sender, receiver) = mpsc::channel();
    queue
        .host_task(move || Ok(sender.send(host.to_vec()?)?))
        .unwrap();
    queue.fill(&x, 8).unwrap();
    drop((device, queue, x));
    assert_eq!(live.buffers(), 2);
    drop(gate);
    assert_eq!(receiver.recv().unwrap(), [7]);
    eventually(|| (live.buffers(), live.events(), live.queues()) == (0, 0, 0));
}

#[test]
fn a_program_that_just_returns_loses_no_work() {
    for api in APIS {
        let (sender, receiver) = mpsc::channel();
        {
            let device = lazy(api);
            let (gate, queue) = (device.gate().unwrap(), device.queue().unwrap());
            let (x, host) = (device.buffer(1).unwrap(), device.host_buffer(1).unwrap());
            queue.held_by(&gate).fill(&x, 0u8).unwrap();
            (1..=200).for_each(|value| queue.without_event().fill(&x, value).unwrap());
            queue.copy(&x, &host).unwrap();
            let save = move || Ok(sender.send(host.to_vec()?)?);
            queue.host_task(save).unwrap();
        }
        assert_eq!(receiver.try_recv(), Ok(vec![200]), "{api}");
    }
}

#[test]
fn a_host_task_may_drop_the_last_handle_of_its_device() {
    let queue = lazy(Api::Cuda).queue().unwrap();
    let (give, take) = mpsc::channel();
    let (sender, receiver) = mpsc::channel();
    let own = queue.clone();
    let task = move || {
        take.recv()?;
        drop(own);
        Ok(sender.send(())?)
    };
    queue.host_task(task).unwrap();
    drop(queue);
    give.send(()).unwrap();
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Ok(()));
}

#[test]
fn a_panic_does_not_wait_for_a_blocked_host_task() {
    let (release, released) = mpsc::channel::<()>();
    let program = std::thread::spawn(|| {
        let queue = lazy(Api::Cuda).queue().unwrap();
        queue.host_task(move || Ok(released.recv()?)).unwrap();
        std::panic::resume_unwind(Box::new(()));
    });
    eventually(|| program.is_finished());
    release.send(()).unwrap();
}

#[test]
fn cuda_is_handed_each_command_inside_the_submit_and_records_its_events_again() {
    let (spy, live) = Spy::on(sim(SimOptions::unhelpful(Api::Cuda.contract())));
    let device = Device::new(spy);
    let (queue, x) = (device.queue().unwrap(), device.buffer(1).unwrap());
    for count in 1..=1_000 {
        queue.fill(&x, 0u8).unwrap();
        assert_eq!(live.submissions.load(Relaxed), count);
        if count % 50 == 0 {
            queue.wait().unwrap();
        }
    }
    assert!(live.reuses.load(Relaxed) > 900);
}

#[test]
fn a_buffer_dropped_in_use_is_freed_although_nobody_asks_again() {
    let (spy, live) = Spy::on(sim(SimOptions::unhelpful(Api::Cuda.contract())));
    let device = Device::new(spy);
    let queue = device.queue().unwrap();
    queue.fill(&device.buffer(1).unwrap(), 0u8).unwrap();
    eventually(|| live.buffers() == 0);
}

#[test]
fn finished_commands_are_forgotten_although_nobody_asks() {
    for order in ORDERS {
        let (spy, live) = Spy::on(sim(SimOptions::eager(Api::LevelZero.contract())));
        let (device, profiling) = (Device::new(spy), false);
        let queue = device
            .queue_with(QueueOptions { order, profiling })
            .unwrap();
        let x = device.buffer(1).unwrap();
        for _ in 0..5_000 {
            queue.fill(&x, 0u8).unwrap();
            // Far below where a full stream would have a thread clear it.
            assert!(live.events() < 3_000, "{order}");
        }
    }
}

#[test]
fn a_cuda_stream_is_never_filled_to_where_it_blocks() {
    let (spy, live) = Spy::on(sim(SimOptions::eager(Api::Cuda.contract())));
    let runtime = Runtime::new(spy);
    let queue = runtime.create_queue(QueueOptions::default()).unwrap();
    let gate = runtime.create_gate().unwrap();
    for _ in 0..5_000 {
        runtime.submit(&queue, spinning(&gate)).unwrap();
    }
    eventually(|| live.events() >= 256);
    assert_eq!((live.events(), runtime.is_empty(&queue)), (256, Ok(false)));
    runtime.open_gate(&gate).unwrap();
    runtime.finish(&queue).unwrap();
    assert_eq!(runtime.is_empty(&queue), Ok(true));
}

#[test]
fn an_upload_is_kept_from_a_driver_that_may_read_its_source_at_once() {
    for (api, handed_over) in [(Api::OpenCl, 1), (Api::Cuda, 2)] {
        let (spy, live) = Spy::on(sim(SimOptions::eager(api.contract())));
        let runtime = Runtime::new(spy);
        let queue = runtime.create_queue(QueueOptions::default()).unwrap();
        let gate = runtime.create_gate().unwrap();
        let [host, x] =
            [Place::Host, Place::Device].map(|at| runtime.create_buffer(at, 1).unwrap());
        let [from, to] = [&host, &x].map(|buffer| Span::new(buffer, 0..1));
        runtime.submit(&queue, spinning(&gate)).unwrap();
        runtime
            .submit(&queue, Submission::new(Work::Copy { from, to }))
            .unwrap();
        assert_eq!(live.events(), handed_over, "{api}");
        runtime.write(&host, 0, &[9]).unwrap();
        runtime.open_gate(&gate).unwrap();
        runtime.finish(&queue).unwrap();
        let mut byte = [0];
        runtime.read(&x, 0, &mut byte).unwrap();
        assert_eq!(byte, [9]);
    }
}

#[test]
fn a_long_chain_fails_and_is_released_without_recursion() {
    let device = lazy(Api::Cuda);
    let (queue, gate) = (device.queue().unwrap(), device.gate().unwrap());
    queue.held_by(&gate).marker().unwrap();
    (0..100_000).for_each(|_| queue.without_event().marker().unwrap());
    gate.fail().unwrap();
    assert!(queue.wait().is_err() && queue.is_empty().unwrap());
}
