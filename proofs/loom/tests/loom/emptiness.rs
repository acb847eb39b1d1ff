//! Emptiness against submitting and against commands on their way to the driver.

use crate::{
    Driver, Runtime,
    harness::{Rig, after, outcomes},
    planted, rig,
};
use inflight_model::{
    Api, Backend, Order,
    backend::{Event, Submission},
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Answer {
    NotEmpty,
    Empty,
    EmptyWithWorkLeft,
}

fn answer<R: Backend>(rig: &Rig<R>, last_value: u8) -> Answer {
    match rig.is_empty(&rig.queue).unwrap() {
        false => Answer::NotEmpty,
        true if rig.value() == last_value => Answer::Empty,
        true => Answer::EmptyWithWorkLeft,
    }
}

/// The shape of intel/llvm#21327: a host task releases a kernel while the queue is asked.
fn ask_while_a_task_releases_a_kernel<R: Backend>(runtime: R) -> Answer {
    let rig = Rig::new(runtime, Order::OutOfOrder);
    let task = rig.push(rig.task(1));
    let kernel = Submission {
        after: &[&task],
        event: Event::None,
        ..rig.kernel(2)
    };
    rig.submit(&rig.queue, kernel).unwrap();
    // This driver takes two queries to finish a kernel.
    let answer = answer(&rig, after(&[1, 2])).max(answer(&rig, after(&[1, 2])));
    rig.finish(&rig.queue).unwrap();
    assert!(rig.is_empty(&rig.queue).unwrap());
    answer
}

#[test]
fn a_command_on_its_way_to_the_driver_counts() {
    let seen =
        outcomes(|| ask_while_a_task_releases_a_kernel(Runtime::new(Driver::new(Api::OpenCl))));
    assert_eq!(seen, [Answer::NotEmpty, Answer::Empty]);
}

#[test]
fn loom_catches_the_false_empty_of_llvm_21327() {
    let seen = outcomes(|| {
        let driver = Driver::new(Api::OpenCl);
        let runtime = planted::Runtime::planted(driver, "empty-checks-two-lists");
        ask_while_a_task_releases_a_kernel(runtime)
    });
    assert!(seen.contains(&Answer::EmptyWithWorkLeft), "{seen:?}");
}

#[test]
fn emptiness_covers_earlier_work_while_two_threads_ask_and_one_submits() {
    let seen = outcomes(|| {
        let rig = rig(Api::Cuda, Order::OutOfOrder);
        rig.push(rig.kernel(1));
        let submitter = rig.spawn(|rig| {
            rig.push(Submission::new(inflight_model::backend::Work::Marker));
        });
        let asker = rig.spawn(|rig| answer(rig, after(&[1])));
        let answer = answer(&rig, after(&[1])).max(asker.join().unwrap());
        submitter.join().unwrap();
        rig.finish(&rig.queue).unwrap();
        answer
    });
    assert_eq!(seen, [Answer::NotEmpty, Answer::Empty]);
}

#[test]
#[ignore = "slow"]
fn slow_a_queue_is_empty_as_soon_as_its_last_event_is_seen_complete() {
    let seen = outcomes(|| {
        let rig = rig(Api::OpenCl, Order::InOrder);
        rig.push(rig.kernel(1));
        let task = rig.push(rig.task(2));
        let is_done = rig.status(&task).unwrap().is_finished();
        let answer = answer(&rig, after(&[1, 2]));
        rig.wait(&task).unwrap();
        assert!(rig.is_empty(&rig.queue).unwrap());
        (is_done, answer)
    });
    let allowed = [
        (false, Answer::NotEmpty),
        (false, Answer::Empty),
        (true, Answer::Empty),
    ];
    assert_eq!(seen, allowed);
}
