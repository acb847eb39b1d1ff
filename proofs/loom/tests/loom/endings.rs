//! Failures and drops. Loom reports any schedule that hangs.

use crate::{
    Driver, Runtime,
    driver::REFUSED,
    harness::{after, kernel, outcomes, queue},
    rig,
};
use inflight_model::{
    Api, Backend, Hold, Order, Place, Status,
    backend::{AsyncError, Submission, Work},
};
use std::sync::Arc;

#[test]
fn the_error_of_a_host_task_reaches_exactly_one_of_two_threads() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let throw = Box::new(|| Err(AsyncError("thrown".into())));
        rig.push(Submission::new(Work::HostTask(throw)));
        let other = rig.spawn(|rig| rig.take_errors(&rig.queue).unwrap().len());
        rig.finish(&rig.queue).unwrap();
        let own = rig.take_errors(&rig.queue).unwrap().len();
        (own, other.join().unwrap())
    });
    assert_eq!(seen, [(0, 1), (1, 0)]);
}

#[test]
#[ignore = "slow"]
fn slow_a_fault_fails_its_dependants_and_spares_what_came_before() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let good = rig.push(rig.kernel(1));
        let bad = rig.push(kernel(&rig.byte, 2, true));
        let other = rig.spawn(move |rig| rig.wait(&bad).is_err());
        let task = rig.push(rig.task(3));
        assert!(rig.wait(&task).is_err() && other.join().unwrap());
        assert_eq!(rig.status(&good), Ok(Status::Complete));
        assert!(rig.is_empty(&rig.queue).unwrap());
        rig.value()
    });
    assert_eq!(seen, [after(&[1])]);
}

#[test]
fn a_wait_finishes_a_dependency_in_another_queue_that_a_thread_is_polling() {
    let seen = outcomes(|| {
        let rig = rig(Api::OpenCl, Order::InOrder);
        let side = queue(&rig.runtime, Order::InOrder);
        let first = Arc::new(rig.submit(&side, rig.kernel(1)).unwrap().unwrap());
        let second = rig.push(Submission {
            after: &[&*first],
            ..rig.kernel(2)
        });
        let polled = first.clone();
        let other = rig.spawn(move |rig| {
            let was_done = rig.status(&polled).unwrap().is_finished();
            drop(side);
            was_done
        });
        rig.wait(&second).unwrap();
        assert_eq!(rig.value(), after(&[1, 2]));
        assert_eq!(rig.status(&first), Ok(Status::Complete));
        other.join().unwrap()
    });
    assert_eq!(seen, [false, true]);
}

#[test]
#[ignore = "slow"]
fn slow_only_the_first_of_opening_and_failing_a_gate_counts() {
    let seen = outcomes(|| {
        let rig = rig(Api::OpenCl, Order::InOrder);
        let gate = Arc::new(rig.create_gate().unwrap());
        let held = rig.push(Submission {
            hold: Some(Hold::Before(&*gate)),
            ..rig.kernel(1)
        });
        let shared = gate.clone();
        let other = rig.spawn(move |rig| rig.fail_gate(&shared).unwrap());
        rig.open_gate(&gate).unwrap();
        let later = rig.push(rig.kernel(2));
        let ran = [&later, &held].map(|event| rig.wait(event).is_ok());
        other.join().unwrap();
        (ran, rig.value())
    });
    assert_eq!(seen, [([false; 2], 0), ([true; 2], after(&[1, 2]))]);
}

#[test]
fn a_refusal_is_reported_by_the_submit_or_by_the_wait() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let other = rig.spawn(|rig| rig.push(rig.kernel(1)));
        let accepted = rig.submit(&rig.queue, rig.kernel(REFUSED)).is_ok();
        let kernel = other.join().unwrap();
        rig.wait(&kernel).unwrap();
        (accepted, rig.finish(&rig.queue).is_ok(), rig.value())
    });
    assert_eq!(
        seen,
        [(false, true, after(&[1])), (true, false, after(&[1]))]
    );
}

#[test]
fn a_buffer_dropped_in_use_outlives_its_kernel() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let buffer = rig.create_buffer(Place::Device, 1).unwrap();
        let event = rig.push(kernel(&buffer, 1, false));
        let other = loom::thread::spawn(move || drop(buffer));
        // The driver panics if the kernel finds its buffer gone.
        let ran = rig.wait(&event).is_ok();
        other.join().unwrap();
        ran
    });
    assert_eq!(seen, [true]);
}

#[test]
fn dropping_every_handle_cancels_nothing() {
    let seen = outcomes(|| {
        let runtime = Runtime::new(Driver::new(Api::Cuda));
        let (queue, gate) = (
            queue(&runtime, Order::InOrder),
            runtime.create_gate().unwrap(),
        );
        let (sender, receiver) = loom::sync::mpsc::channel();
        let task = Work::HostTask(Box::new(move || {
            sender.send("ran").unwrap();
            Ok(())
        }));
        let held = Submission {
            hold: Some(Hold::Before(&gate)),
            ..Submission::new(task)
        };
        runtime.submit(&queue, held).unwrap();
        drop((gate, queue, runtime));
        receiver.recv().unwrap()
    });
    assert_eq!(seen, ["ran"]);
}
