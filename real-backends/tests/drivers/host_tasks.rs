//! Host tasks.

use crate::rig::{Rig, copy, mix, mixed};
use inflight_model::backend::{Submission, Work};
use inflight_model::{Backend, Feature, Hold, Place, QueueOptions};
use std::sync::{Arc, mpsc};

pub fn a_host_task_takes_its_turn(rig: &Rig) {
    let (queue, gate) = (rig.queue(), rig.create_gate().unwrap());
    let (x, host) = (
        rig.buffer(Place::Device, &[0; 8]),
        Arc::new(rig.buffer(Place::Host, &[0; 8])),
    );
    let (backend, shared, (sender, seen)) = ((*rig).clone(), host.clone(), mpsc::channel());
    let task = Work::HostTask(Box::new(move || {
        let mut bytes = [0; 8];
        backend.read(&shared, 0, &mut bytes).unwrap();
        sender.send(bytes).unwrap();
        panic!("on purpose")
    }));
    rig.start(&queue, mix(&x, 8, 1), &[], None);
    rig.start(&queue, copy(&x, &host, 8), &[], None);
    let task = rig.start(&queue, task, &[], Some(Hold::During(&gate)));
    let later = rig.start(&queue, mix(&x, 8, 2), &[], None);
    rig.assert_held(&[&task, &later]);
    rig.open_gate(&gate).unwrap();
    rig.wait(&later).unwrap();
    assert_eq!(seen.try_recv().unwrap()[..], mixed(8, &[1]));
    if rig.describe().contract.has(Feature::AsyncErrors) {
        rig.finish(&queue).unwrap();
        let errors = rig.take_errors(&queue).unwrap();
        assert_eq!(
            errors.iter().map(|error| &error.0).collect::<Vec<_>>(),
            ["on purpose"]
        );
        assert_eq!(rig.take_errors(&queue), Ok(vec![]));
    }
}

pub fn a_host_task_may_drop_every_handle(rig: &Rig) {
    let twin = inflight_real_backends::open(rig.api, rig.index).unwrap();
    let queue = twin.create_queue(QueueOptions::default()).unwrap();
    let buffers = [Place::Device, Place::Host].map(|place| twin.create_buffer(place, 8).unwrap());
    let event = twin
        .submit(&queue, Submission::new(copy(&buffers[0], &buffers[1], 8)))
        .unwrap();
    let ((give, given), (report, reported)) = (mpsc::channel(), mpsc::channel());
    let task = Work::HostTask(Box::new(move || {
        drop(given.recv());
        report.send("dropped").unwrap();
        Ok(())
    }));
    let last = twin.submit(&queue, Submission::new(task)).unwrap();
    twin.flush(&queue).unwrap();
    give.send((twin, queue, buffers, event, last)).unwrap();
    assert_eq!(reported.recv(), Ok("dropped"));
    crate::work::mixes_agree_with_the_model(rig);
}
