//! The runtime as a user meets it, on the simulator under every contract.

mod api;
mod behaviours;
mod failures;
mod resources;
mod spy;
mod stamps;
mod suite;

use inflight_model::{
    Api, Backend, Contract, Hold,
    backend::{Mix, Submission, Work},
};
use inflight_runtime::{Device, Order, Queue, QueueOptions, RustKernel};
use inflight_sim_backend::{Host, Sim, SimOptions};
use std::time::{Duration, Instant};

const APIS: [Api; 5] = [Api::Full, Api::Sycl, Api::OpenCl, Api::Cuda, Api::LevelZero];
const ORDERS: [Order; 2] = [Order::InOrder, Order::OutOfOrder];

fn sim(options: SimOptions) -> Sim {
    Sim::new(SimOptions {
        host: Host::Threads,
        ..options
    })
}

fn paces(contract: Contract) -> [SimOptions; 3] {
    [
        SimOptions::eager(contract),
        SimOptions::random(contract, 7),
        SimOptions::unhelpful(contract),
    ]
}

/// A device that does nothing until it must.
fn lazy(api: Api) -> Device {
    Device::new(sim(SimOptions::unhelpful(api.contract())))
}

/// Runs `test` under every contract, at every pace, with a profiling queue of each order.
fn everywhere(test: impl Fn(&Device, &Queue)) {
    for (api, order) in APIS
        .into_iter()
        .flat_map(|api| ORDERS.map(|order| (api, order)))
    {
        for options in paces(api.contract()) {
            println!("{api}, {order}, {:?}", options.pace);
            let (device, profiling) = (Device::new(sim(options)), true);
            let queue = device
                .queue_with(QueueOptions { order, profiling })
                .unwrap();
            test(&device, &queue);
        }
    }
}

/// A kernel that appends the digit in its second argument to each number of its first.
fn append(device: &Device) -> RustKernel {
    let kernel = device.rust_kernel(|data| {
        let digit = data.value::<u32>(1);
        let numbers: Vec<_> = data.read::<u32>(0).iter().map(|n| n * 10 + digit).collect();
        data.write(0, &numbers);
    });
    kernel.unwrap()
}

/// A kernel that runs until `gate` opens.
fn spinning<B: Backend>(gate: &B::Gate) -> Submission<'_, B> {
    let (input, output, salt, faults) = (None, None, 0, false);
    Submission {
        hold: Some(Hold::During(gate)),
        ..Submission::new(Work::Mix(Mix {
            input,
            output,
            salt,
            faults,
        }))
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never held");
        std::thread::yield_now();
    }
}
