//! Order that comes from letting go of a shared value.

use crate::{Form, both_forms};
use inflight_explore::{
    explore,
    sync::{Arc, Mutex, mpsc},
    thread,
};
use inflight_model::Rule;
use inflight_runtime::HostBuffer;

/// Clears its block once nobody uses it.
struct Lease(HostBuffer<u8>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.write(&[0]).unwrap();
    }
}

#[test]
fn a_destructor_follows_every_former_owner() {
    both_forms(Rule::Race, |device, form| {
        let lease = Arc::new(Lease(device.host_buffer_from(&[1])?));
        for _ in 0..2 {
            let (lease, queue, to) = (lease.clone(), device.queue()?, device.buffer(1)?);
            thread::spawn(move || {
                let copied = queue.copy(&lease.0, &to).unwrap();
                if form == Form::Buggy {
                    drop(lease);
                }
                copied.wait().unwrap();
            });
        }
        Ok(())
    });
}

#[test]
fn being_last_in_one_run_orders_nothing_in_another() {
    for is_main_late in [false, true] {
        crate::fails(Rule::Race, move |device| {
            let block = device.host_buffer_from(&[1])?;
            let lease = Arc::new(Lease(block.clone()));
            let user = |is_late: bool| {
                let (lease, block) = (lease.clone(), block.clone());
                move || {
                    drop(lease);
                    is_late.then(|| block.to_vec());
                }
            };
            let (main, other) = (user(is_main_late), user(!is_main_late));
            drop(lease);
            thread::spawn(other);
            main();
            Ok(())
        });
    }
}

#[test]
fn an_owner_may_outlive_its_last_message() {
    both_forms(Rule::Expectation, |device, form| {
        let shared = Arc::new(device.host_buffer::<u8>(1)?);
        let (theirs, (sender, receiver)) = (shared.clone(), mpsc::channel());
        thread::spawn(move || {
            theirs.write(&[1]).unwrap();
            let kept = (form == Form::Buggy).then_some(theirs);
            sender.send(()).unwrap();
            drop(kept);
        });
        receiver.recv()?;
        assert_eq!(Arc::try_unwrap(shared).unwrap().to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn the_only_owner_follows_the_others() {
    both_forms(Rule::Race, |device, form| {
        let mut shared = Arc::new(device.host_buffer::<u8>(1)?);
        let theirs = shared.clone();
        thread::spawn(move || theirs.write(&[1]).unwrap());
        while match form {
            Form::Buggy => Arc::strong_count(&shared) > 2,
            Form::Fixed => Arc::get_mut(&mut shared).is_none(),
        } {
            thread::yield_now();
        }
        assert!(shared.to_vec()? == [1] || form == Form::Buggy);
        Ok(())
    });
}

#[test]
fn owners_whose_order_cannot_show_add_no_run() {
    let coverage = explore(|device| {
        let shared = Arc::new((device.host_buffer_from(&[1u8])?, Mutex::new(())));
        for _ in 0..8 {
            let shared = shared.clone();
            thread::spawn(move || shared.0.to_vec().unwrap());
        }
        Ok(())
    });
    assert_eq!(coverage.runs, 1);
}

#[test]
fn a_gate_that_is_dropped_follows_every_clone() {
    both_forms(Rule::Race, |device, form| {
        let (staging, gate) = (device.host_buffer::<u8>(2)?, device.gate()?);
        let queue = device.queue()?;
        let copied = queue.held_by(&gate).copy(&staging, &device.buffer(2)?)?;
        for at in 0..2 {
            let (part, gate) = (staging.slice(at..=at)?, gate.clone());
            thread::spawn(move || {
                let kept = (form == Form::Fixed || at == 1).then_some(gate);
                part.write(&[1]).unwrap();
                drop(kept);
            });
        }
        drop(gate);
        Ok(copied.wait()?)
    });
}

#[test]
fn an_arc_of_std_orders_its_destructor_too() {
    let (_, coverage) = both_forms(Rule::Race, |device, form| {
        let lease = std::sync::Arc::new(Lease(device.host_buffer_from(&[1])?));
        for _ in 0..2 {
            let (lease, queue, to) = (lease.clone(), device.queue()?, device.buffer(1)?);
            thread::spawn(move || {
                let copied = queue.copy(&lease.0, &to).unwrap();
                (form == Form::Fixed).then(|| copied.wait());
            });
        }
        Ok(())
    });
    assert_eq!(coverage.suspects, 1);
}

#[test]
fn an_arc_of_std_orders_the_work_behind_a_gate_that_it_opens() {
    struct Opens(inflight_runtime::Gate);
    impl Drop for Opens {
        fn drop(&mut self) {
            self.0.open().unwrap();
        }
    }
    both_forms(Rule::Race, |device, form| {
        let (staging, gate) = (device.host_buffer::<u8>(1)?, device.gate()?);
        let queue = device.queue()?;
        let copied = queue.held_by(&gate).copy(&staging, &device.buffer(1)?)?;
        let ours = std::sync::Arc::new(Opens(gate));
        let theirs = ours.clone();
        thread::spawn(move || drop(theirs));
        let kept = (form == Form::Fixed).then_some(ours.clone());
        drop(ours);
        staging.write(&[1])?;
        drop(kept);
        Ok(copied.wait()?)
    });
}
