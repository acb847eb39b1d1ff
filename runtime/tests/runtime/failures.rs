//! Every failure reaches the user, and nothing hangs.

use crate::{APIS, eventually, everywhere, sim, spy::Spy};
use inflight_model::{
    Api, Backend, Hold, Place, Rule, Span,
    backend::{Submission, Work},
};
use inflight_runtime::{Device, Error, QueueOptions, Result, Runtime, Status};
use inflight_sim_backend::{Fault, SimOptions};
use std::sync::{atomic::Ordering::Relaxed, mpsc};

#[test]
fn the_error_or_panic_of_a_host_task_is_reported_once() {
    everywhere(|device, queue| {
        let x = device.buffer(1).unwrap();
        let task = queue.host_task(|| Err("no disk".into())).unwrap();
        queue.after([&task]).fill(&x, 3u8).unwrap();
        assert_eq!(queue.wait(), Err(Error::Failed("no disk".into())));
        assert_eq!((queue.wait(), task.wait()), (Ok(()), Ok(())));
        assert_eq!(x.to_vec().unwrap(), [3]);

        let task = queue.host_task(|| std::panic::resume_unwind(Box::new("boom")));
        assert_eq!(task.unwrap().wait(), Err(Error::Failed("boom".into())));
        assert_eq!(queue.take_errors(), Ok(Vec::new()));
    });
}

#[test]
fn a_bad_operand_is_refused_by_the_submit_although_the_command_would_wait() {
    let runtime = Runtime::new(sim(SimOptions::eager(Api::Cuda.contract())));
    let queue = runtime.create_queue(QueueOptions::default()).unwrap();
    let (x, gate) = (
        runtime.create_buffer(Place::Device, 8).unwrap(),
        runtime.create_gate().unwrap(),
    );
    let [from, to] = [0..2, 4..8].map(|range| Span::new(&x, range));
    let uneven = Submission {
        hold: Some(Hold::Before(&gate)),
        ..Submission::new(Work::Copy { from, to })
    };
    assert!(matches!(
        runtime.submit(&queue, uneven),
        Err(Error::Misuse(_))
    ));
    drop(gate);
    assert_eq!(runtime.finish(&queue), Ok(()));
}

#[test]
fn a_failed_gate_fails_its_dependants_and_spares_the_rest() {
    everywhere(|device, queue| {
        let (x, gate) = (device.buffer_from(&[0u8]).unwrap(), device.gate().unwrap());
        let held = queue.held_by(&gate).fill(&x, 1).unwrap();
        let (ran, runs) = mpsc::channel();
        let task = queue
            .after([&held])
            .host_task(move || Ok(ran.send(())?))
            .unwrap();
        gate.fail().unwrap();
        assert_eq!(task.wait(), Err(Error::Failed("a gate was failed".into())));
        assert_eq!(held.status(), Ok(Status::Failed));
        assert!(runs.recv().is_err() && queue.wait().is_err());
        assert_eq!(x.to_vec().unwrap(), [0]);
        assert_eq!(device.queue().unwrap().fill(&x, 2).unwrap().wait(), Ok(()));
    });
}

#[test]
fn a_kernel_that_panics_fails_even_if_much_work_follows_it() {
    everywhere(|device, queue| {
        let kernel = device.rust_kernel(|_| std::panic::resume_unwind(Box::new("fault")));
        queue.without_event().run(&kernel.unwrap(), &[]).unwrap();
        let x = device.buffer(1).unwrap();
        for _ in 0..100 {
            queue.without_event().fill(&x, 0u8).unwrap();
            eventually(|| queue.is_empty().unwrap());
        }
        assert!(matches!(queue.wait(), Err(Error::Failed(_))));
    });
}

#[test]
fn a_kernel_that_panics_says_why() {
    everywhere(|device, queue| {
        let kernel = device.rust_kernel(|_| std::panic::resume_unwind(Box::new("index 9")));
        let event = queue.run(&kernel.unwrap(), &[]).unwrap();
        assert_eq!(event.wait(), Err(Error::Failed("index 9".into())));
    });
}

/// Two independent fills, which may be in two of the driver's queues, and a marker behind both.
fn wait_behind_a_marker(device: &Device, one_queue: bool) -> Result<()> {
    let (queue, other) = (device.out_of_order_queue()?, device.queue()?);
    let (x, y) = (device.buffer::<u8>(1)?, device.buffer::<u8>(1)?);
    let own = queue.fill(&x, 1)?;
    if one_queue {
        queue.fill(&y, 2)?;
        queue.marker()?;
    } else {
        queue.after([&own, &other.fill(&y, 2)?]).marker()?;
        queue.marker()?;
    }
    queue.wait()
}

#[test]
fn a_marker_hides_no_failure_in_another_queue_of_the_driver() {
    for (api, at, one_queue) in APIS
        .into_iter()
        .flat_map(|api| [(api, 0, true), (api, 1, true), (api, 1, false)])
    {
        let options = SimOptions::unhelpful(api.contract());
        let fault = Some(Fault::FailCommand(at));
        let device = Device::new(sim(SimOptions { fault, ..options }));
        assert!(wait_behind_a_marker(&device, one_queue).is_err(), "{api}");

        // Only an API whose faults lose the device promises that dependants fail too.
        if !api.contract().promises(Rule::StickyFault) {
            let (spy, live) = Spy::on(sim(options));
            live.fails_alone.set(at as usize).unwrap();
            let answer = wait_behind_a_marker(&Device::new(spy), one_queue);
            assert_eq!(answer, Err(Error::Failed("alone".into())), "{api}, {at}");
        }
    }
}

/// As when Level Zero will not execute a list: its events then read submitted for ever.
#[test]
fn a_command_that_the_driver_will_not_flush_fails_with_its_dependants() {
    let (spy, live) = Spy::on(sim(SimOptions::unhelpful(Api::LevelZero.contract())));
    live.never_flushed.set(0).unwrap();
    let device = Device::new(spy);
    let (first, second) = (device.queue().unwrap(), device.queue().unwrap());
    let stuck = first.marker().unwrap();
    let dependant = second.after([&stuck]).marker().unwrap();
    assert_eq!(stuck.status(), Ok(Status::Failed));
    assert_eq!(first.is_empty(), Ok(true));
    assert!(matches!(dependant.wait(), Err(Error::Failed(why)) if why.contains("no room")));
    assert_eq!(live.submissions.load(Relaxed), 1);
}

/// Five device commands, of which the last three are handed over by the runtime's own threads.
fn pipeline(device: &Device) -> Result<()> {
    let (first, second) = (device.queue()?, device.out_of_order_queue()?);
    let (x, gate) = (device.buffer::<u8>(1)?, device.gate()?);
    first.fill(&x, 1)?;
    let filled = second
        .after([&first.fill(&x, 2)?])
        .held_by(&gate)
        .fill(&x, 3)?;
    first.after([&filled]).host_task(|| Ok(()))?;
    first.fill(&x, 4)?;
    let last = first.fill(&x, 5)?;
    drop(gate);
    pollster::block_on(last.into_future())
}

#[test]
fn a_fault_at_any_submission_becomes_an_error() {
    for (api, at) in APIS
        .into_iter()
        .flat_map(|api| (0..=5).map(move |at| (api, at)))
    {
        for fault in [
            Fault::FailCommand(at),
            Fault::RefuseSubmission(at),
            Fault::LoseDevice(at),
        ] {
            let options = SimOptions::unhelpful(api.contract());
            let device = Device::new(sim(SimOptions {
                fault: Some(fault),
                ..options
            }));
            assert_eq!(pipeline(&device).is_ok(), at == 5, "{api}, {fault:?}");
        }
    }
}
