//! Submitting against submitting, querying and waiting.

use crate::{
    harness::{after, outcomes, queue},
    rig,
};
use inflight_model::{
    Api, Backend, Hold, Order, Status,
    backend::{Event, Submission, Work},
};
use loom::sync::Notify;
use std::{
    sync::Arc,
    task::{Wake, Waker},
};

#[test]
fn two_submitters_share_an_in_order_queue() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let other = rig.spawn(|rig| drop(rig.push(rig.kernel(1))));
        rig.push(rig.kernel(2));
        other.join().unwrap();
        rig.finish(&rig.queue).unwrap();
        rig.value()
    });
    assert_eq!(seen, [after(&[1, 2]), after(&[2, 1])]);
}

#[test]
fn a_barrier_fences_an_out_of_order_queue_that_two_threads_share() {
    let seen = outcomes(|| {
        let rig = rig(Api::LevelZero, Order::OutOfOrder);
        let other = rig.spawn(|rig| drop(rig.push(Submission::new(Work::Barrier))));
        rig.push(rig.kernel(1));
        rig.push(Submission::new(Work::Barrier));
        rig.wait(&rig.push(rig.kernel(2))).unwrap();
        let value = rig.value();
        other.join().unwrap();
        rig.finish(&rig.queue).unwrap();
        value
    });
    assert_eq!(seen, [after(&[1, 2])]);
}

#[test]
fn status_never_moves_back_while_another_thread_submits_and_polls() {
    let rank = |status| status as u8;
    let seen = outcomes(move || {
        let rig = rig(Api::OpenCl, Order::InOrder);
        let first = rig.push(rig.kernel(1));
        let other = rig.spawn(|rig| {
            let second = rig.push(rig.kernel(2));
            while rig.status(&second).unwrap() != Status::Complete {}
            assert_eq!(rig.value(), after(&[1, 2]));
        });
        let statuses = [(); 2].map(|()| rig.status(&first).unwrap());
        assert!(statuses[1] != Status::Complete || rig.value() != 0);
        other.join().unwrap();
        assert_eq!(rig.status(&first), Ok(Status::Complete));
        statuses.map(rank)
    });
    let expected = [[Status::Running, Status::Complete], [Status::Complete; 2]];
    assert_eq!(seen, expected.map(|statuses| statuses.map(rank)));
}

#[test]
fn a_wait_covers_earlier_work_while_another_thread_submits() {
    let seen = outcomes(|| {
        let rig = rig(Api::OpenCl, Order::InOrder);
        rig.push(rig.kernel(1));
        let other = rig.spawn(|rig| drop(rig.push(rig.kernel(2))));
        rig.finish(&rig.queue).unwrap();
        let value = rig.value();
        other.join().unwrap();
        rig.finish(&rig.queue).unwrap();
        value
    });
    assert_eq!(seen, [after(&[1]), after(&[1, 2])]);
}

#[test]
#[ignore = "slow"]
fn slow_a_host_task_keeps_its_place_between_kernels() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        rig.push(rig.kernel(1));
        let task = rig.push(rig.task(2));
        let was_done = rig.status(&task).unwrap().is_finished();
        let last = rig.push(rig.kernel(3));
        rig.wait(&last).unwrap();
        assert_eq!(rig.value(), after(&[1, 2, 3]));
        assert_eq!(rig.status(&task), Ok(Status::Complete));
        was_done
    });
    assert_eq!(seen, [false, true]);
}

#[test]
#[ignore = "slow"]
fn slow_two_threads_wait_for_one_host_task() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let task = rig.push(rig.task(1));
        let other = rig.spawn(|rig| rig.finish(&rig.queue).map(|()| rig.value()).unwrap());
        rig.wait(&task).unwrap();
        (rig.value(), other.join().unwrap())
    });
    assert_eq!(seen, [(after(&[1]), after(&[1]))]);
}

#[test]
#[ignore = "slow"]
fn slow_a_blocked_host_task_does_not_stall_another() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::OutOfOrder);
        let (sender, receiver) = loom::sync::mpsc::channel();
        let first = rig.push(Submission::new(Work::HostTask(Box::new(move || {
            receiver.recv().unwrap()
        }))));
        rig.push(Submission::new(Work::HostTask(Box::new(move || {
            sender.send(Ok(())).unwrap();
            Ok(())
        }))));
        let was_done = rig.status(&first).unwrap().is_finished();
        rig.finish(&rig.queue).unwrap();
        was_done
    });
    assert_eq!(seen, [false, true]);
}

#[test]
fn opening_a_gate_races_with_submitting_behind_it() {
    let seen = outcomes(|| {
        let rig = rig(Api::OpenCl, Order::InOrder);
        let gate = Arc::new(rig.create_gate().unwrap());
        let shared = gate.clone();
        let opener = rig.spawn(move |rig| {
            rig.write(&rig.byte, 0, &[after(&[1])]).unwrap();
            rig.open_gate(&shared).unwrap();
        });
        rig.push(Submission {
            hold: Some(Hold::Before(&*gate)),
            ..rig.kernel(2)
        });
        rig.wait(&rig.push(rig.kernel(3))).unwrap();
        let value = rig.value();
        opener.join().unwrap();
        value
    });
    assert_eq!(seen, [after(&[1, 2, 3])]);
}

#[test]
#[ignore = "slow"]
fn slow_reusing_an_event_leaves_its_dependants_bound_to_the_old_command() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        let (side, gate) = (
            queue(&rig.runtime, Order::InOrder),
            rig.create_gate().unwrap(),
        );
        let event = rig.push(rig.task(1));
        let dependant = Submission {
            after: &[&event],
            ..rig.kernel(2)
        };
        let dependant = rig.submit(&side, dependant).unwrap().unwrap();
        let waiter = rig.spawn(move |rig| rig.wait(&dependant).map(|()| rig.value()).unwrap());
        let event = rig.push(Submission {
            event: Event::Reuse(event),
            hold: Some(Hold::Before(&gate)),
            ..Submission::new(Work::Marker)
        });
        let value = waiter.join().unwrap();
        assert_eq!(rig.status(&event), Ok(Status::Submitted));
        rig.fail_gate(&gate).unwrap();
        value
    });
    assert_eq!(seen, [after(&[1, 2])]);
}

#[test]
#[ignore = "slow"]
fn slow_a_waker_is_woken_however_it_races_with_completion() {
    struct Signal(Notify);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::InOrder);
        rig.push(rig.task(1));
        let event = rig.push(rig.kernel(2));
        let signal = Arc::new(Signal(Notify::new()));
        rig.notify(&event, &Waker::from(signal.clone())).unwrap();
        // A lost wake-up is a deadlock here. Loom also tries a spurious one.
        signal.0.wait();
        rig.wait(&event).map(|()| rig.value()).unwrap()
    });
    assert_eq!(seen, [after(&[1, 2])]);
}
