//! The typed API: what it computes, and what it refuses.

use crate::{APIS, append, everywhere, lazy, sim};
use inflight_model::Api;
use inflight_runtime::{
    Arg, Buffer, Device, Error, Event, Gate, HostBuffer, Kernel, Queue, Result, Sources, grid,
};
use inflight_sim_backend::SimOptions;

#[track_caller]
fn assert_misuse<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert!(
        matches!(&result, Err(Error::Misuse(why)) if why.contains(words)),
        "{result:?}"
    );
}

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync + Clone>() {}
    shared::<(
        Device,
        Queue,
        Event,
        Gate,
        Kernel,
        Buffer<f32>,
        HostBuffer<u8>,
    )>();
}

#[test]
fn every_kind_of_command_follows_its_events_across_queues() {
    everywhere(|device, queue| {
        let (side, kernel) = (device.queue().unwrap(), append(device));
        let x = device.buffer::<u32>(4).unwrap();
        let host = device.host_buffer::<u32>(4).unwrap();
        let filled = queue.fill(&x, 1).unwrap();
        let middle = x.slice(1..=2).unwrap();
        let ran = side
            .after([&filled])
            .run(&kernel, &[middle.writes(), Arg::value(&2u32)]);
        let copied = queue.after([&ran.unwrap()]).copy(&x, &host).unwrap();
        let last = host.slice(3..).unwrap();
        let task = move || Ok(last.write(&[last.to_vec()?[0] + 4])?);
        side.after([&copied])
            .without_event()
            .host_task(task)
            .unwrap();
        queue.after([&side.marker().unwrap()]).barrier().unwrap();
        queue.copy(&host, &x).unwrap().wait().unwrap();
        assert_eq!(x.to_vec().unwrap(), [1, 12, 12, 5]);
    });
}

#[test]
fn a_long_run_of_launches_keeps_its_order_and_its_arguments() {
    for api in APIS {
        let device = lazy(api);
        let (queue, next) = (
            device.queue().unwrap(),
            device.buffer_from(&[0u32]).unwrap(),
        );
        let count = device.rust_kernel(|data| {
            assert_eq!(data.read::<u32>(0), [data.value::<u32>(1)]);
            data.write(0, &[data.value::<u32>(1) + 1]);
        });
        let count = count.unwrap();
        for turn in 0..5_000u32 {
            queue
                .run(&count, &[next.writes(), Arg::value(&turn)])
                .unwrap();
        }
        queue.wait().unwrap();
        assert_eq!(next.to_vec().unwrap(), [5_000]);
    }
}

#[test]
fn an_event_can_be_awaited() {
    everywhere(|device, queue| {
        let (x, gate) = (device.buffer_from(&[4u32]).unwrap(), device.gate().unwrap());
        let args = [x.writes(), Arg::value(&2u32)];
        let event = queue.held_by(&gate).run(&append(device), &args).unwrap();
        queue.host_task(|| Ok(())).unwrap();
        std::thread::spawn(move || gate.open());
        pollster::block_on(event.into_future()).unwrap();
        assert_eq!(x.to_vec().unwrap(), [42]);
    });
}

#[test]
#[allow(unsafe_code)]
fn a_device_takes_the_source_that_it_understands() {
    let device = lazy(Api::Cuda);
    #[allow(unsafe_code)]
    // SAFETY: a simulated device does not read the module.
    let native = unsafe { Sources::new("threads").ptx("no").opencl_c("no").spirv([0]) };
    let refusal = device.kernel(&native).unwrap_err().to_string();
    assert!(
        refusal.contains("`threads`, which has [PTX, OpenCL C, SPIR-V]"),
        "{refusal}"
    );
    let sources = native.rust(|data| data.write(0, &[data.grid.groups[0]]));
    let (kernel, x) = (
        device.kernel(&sources).unwrap(),
        device.buffer::<u32>(1).unwrap(),
    );
    let queue = device.queue().unwrap();
    // SAFETY: on the simulator the kernel is a closure.
    let launch = |grid| unsafe { queue.launch(&kernel, grid, &[x.writes()]) };
    launch(grid(65, 32)).unwrap().wait().unwrap();
    assert_eq!(x.to_vec().unwrap(), [3]);
    assert_misuse(launch(grid(0, 32)), "at least one thread");
}

#[test]
fn a_fill_takes_any_value_whose_bytes_repeat() {
    let device = lazy(Api::Cuda);
    let queue = device.queue().unwrap();
    let wide = device.buffer_from(&[1.0f64; 3]).unwrap();
    let odd = device.buffer_from(&[[0u8; 3]; 2]).unwrap();
    queue.fill(&wide, 0.0).unwrap();
    queue
        .fill(&odd.slice(1..).unwrap(), [7; 3])
        .unwrap()
        .wait()
        .unwrap();
    assert_eq!(wide.to_vec().unwrap(), [0.0; 3]);
    assert_eq!(odd.to_vec().unwrap(), [[0; 3], [7; 3]]);
    assert_misuse(queue.fill(&wide, 1.5), "must repeat");
}

#[test]
fn bad_operands_are_refused_at_once_and_leave_the_queue_usable() {
    let (device, other) = (lazy(Api::OpenCl), lazy(Api::OpenCl));
    let (queue, gate) = (device.queue().unwrap(), device.gate().unwrap());
    queue.held_by(&gate).marker().unwrap();
    let (x, host) = (
        device.buffer::<u16>(8).unwrap(),
        device.host_buffer::<u16>(8).unwrap(),
    );
    let part = |range| x.slice(range).unwrap();
    assert_misuse(x.slice(..9), "0..9 is not a range of 8");
    assert_misuse(x.slice(..=usize::MAX), "not a range");
    assert_misuse(x.write(&[0; 7]), "8 elements");
    assert_misuse(device.buffer::<u64>(usize::MAX / 4), "do not fit");
    assert_misuse(queue.copy(&part(0..4), &host), "8 elements");
    assert_misuse(queue.copy(&part(0..4), &part(3..7)), "overlap");
    assert_misuse(queue.copy(&host, &host), "device buffer");
    assert_misuse(queue.fill(&other.buffer(1).unwrap(), 0u8), "another device");
    assert_misuse(
        queue.held_by(&other.gate().unwrap()).marker(),
        "another device",
    );
    let foreign = other.queue().unwrap().marker().unwrap();
    assert_misuse(queue.after([&foreign]).marker(), "another device");
    assert_eq!(queue.marker().unwrap().profile(), Err(Error::ProfilingOff));
    drop(gate);
    assert_eq!(queue.wait(), Ok(()));
}

#[test]
fn only_the_full_contract_may_go_unwrapped() {
    let unwrapped = |api: Api| Device::unwrapped(sim(SimOptions::eager(api.contract())));
    assert!(unwrapped(Api::Full).is_ok());
    assert_misuse(unwrapped(Api::Cuda), "needs `Device::new`");
}
