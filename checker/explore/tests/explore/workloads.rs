//! Ordinary programs that are too large for an exhaustive search, each with a planted bug.

use crate::{Form, both_forms_with, quick, verdicts::then};
use futures::StreamExt;
use futures::channel::mpsc::unbounded;
use inflight_explore::{
    Explorer, block_on, mark_free, mark_in_use,
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
};
use inflight_model::Rule;
use inflight_runtime::{Buffer, Device, Event, Queue, Status, TaskResult};
use std::collections::VecDeque;

/// A freed block waits for an event, which each allocation queries.
fn allocator(device: &Device, items: usize, form: Form) -> TaskResult {
    let queues = [device.queue()?, device.queue()?];
    let (mut free, mut pending) = (Vec::new(), VecDeque::<(Event, Buffer<u32>)>::new());
    for item in 0..items {
        while let Some((_, block)) =
            pending.pop_front_if(|it| it.0.status() == Ok(Status::Complete))
        {
            free.push(block);
        }
        let block = free.pop().map_or_else(|| device.buffer(4), Ok)?;
        mark_in_use(&block);
        queues[item % 2].fill(&block, 1)?;
        mark_free(&block);
        let guard = if form == Form::Buggy { 0 } else { item % 2 };
        pending.push_back((queues[guard].marker()?, block));
    }
    Ok(queues.iter().try_for_each(Queue::wait)?)
}

/// A producer and a consumer over a bounded list.
fn condvar(device: &Device, items: usize, form: Form) -> TaskResult {
    let (list, changed) = (Mutex::new(VecDeque::new()), Condvar::new());
    let (queue, host) = (device.queue()?, device.host_buffer::<u32>(4)?);
    thread::scope(|scope| {
        scope.spawn(|| {
            let queue = device.queue().unwrap();
            for _ in 0..items {
                let block = device.buffer::<u32>(4).unwrap();
                let filled = queue.fill(&block, 1).unwrap();
                let list = changed.wait_while(list.lock().unwrap(), |list| list.len() >= 2);
                list.unwrap().push_back((filled, block));
                changed.notify_all();
            }
        });
        for _ in 0..items {
            let list = changed.wait_while(list.lock().unwrap(), |list| list.is_empty());
            let (filled, block) = list.unwrap().pop_front().unwrap();
            changed.notify_all();
            let after = (form == Form::Fixed).then_some(&filled);
            queue.after(after).copy(&block, &host)?.wait()?;
        }
        Ok(())
    })
}

/// A ring of buffers, which the channel's bound keeps the producer from overrunning.
fn bounded_channel(device: &Device, items: usize, form: Form) -> TaskResult {
    let slots = if form == Form::Fixed { 4 } else { 3 };
    let (ring, (sender, receiver)) = (device.buffer::<u32>(slots)?, mpsc::sync_channel(2));
    let (producer, consumer, host) = (device.queue()?, device.queue()?, device.host_buffer(1)?);
    thread::spawn(move || {
        for item in 0..items {
            let slot = ring.slice(item % slots..=item % slots).unwrap();
            sender
                .send((producer.fill(&slot, 1).unwrap(), slot))
                .unwrap();
        }
    });
    for (filled, slot) in receiver {
        consumer.after([&filled]).copy(&slot, &host)?.wait()?;
    }
    Ok(())
}

/// Host tasks fill two staging buffers in turn, and announce each on an async channel.
fn async_loader(device: &Device, items: usize, form: Form) -> TaskResult {
    let (loader, uploader, target) = (device.queue()?, device.queue()?, device.buffer(1)?);
    let (staging, (sender, mut loaded)) = (device.host_buffer::<u32>(2)?, unbounded());
    let load = |item: usize| {
        let (slot, sender) = (staging.slice(item % 2..=item % 2)?, sender.clone());
        then(&loader, move || {
            slot.write(&[item as u32]).unwrap();
            _ = sender.unbounded_send(slot);
        })
    };
    block_on(async {
        load(0)?;
        for item in 0..items {
            load(item + 1)?;
            let uploaded = uploader.copy(&loaded.next().await.unwrap(), &target)?;
            if form == Form::Fixed || item != items / 2 {
                uploaded.await?;
            }
        }
        Ok(())
    })
}

/// A host task gives each block back to the pool once its work is over.
fn callback_pool(device: &Device, items: usize, form: Form) -> TaskResult {
    let (queues, pool) = (
        [device.queue()?, device.queue()?],
        Arc::new(Mutex::new(Vec::new())),
    );
    for item in 0..items {
        let block = pool.lock().unwrap().pop();
        let block: Buffer<u32> = block.map_or_else(|| device.buffer(4), Ok)?;
        mark_in_use(&block);
        queues[item % 2].fill(&block, 1)?;
        let pool = pool.clone();
        then(
            &queues[if form == Form::Buggy { 0 } else { item % 2 }],
            move || {
                mark_free(&block);
                pool.lock().unwrap().push(block);
            },
        )?;
    }
    Ok(queues.iter().try_for_each(Queue::wait)?)
}

/// Four threads take cells by a shared counter.
fn counter(device: &Device, items: usize, form: Form) -> TaskResult {
    let (next, cells) = (AtomicUsize::new(0), device.buffer::<u32>(items)?);
    let take = || match form {
        Form::Fixed => next.fetch_add(1, SeqCst),
        Form::Buggy => {
            (
                next.swap(next.load(SeqCst) + 1, SeqCst),
                next.load(SeqCst) - 1,
            )
                .1
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let queue = device.queue().unwrap();
                for at in std::iter::repeat_with(take).take_while(|at| *at < items) {
                    queue.fill(&cells.slice(at..=at).unwrap(), 1).unwrap();
                }
            });
        }
    });
    Ok(())
}

fn check(
    explorer: Explorer,
    items: usize,
    rule: Rule,
    program: fn(&Device, usize, Form) -> TaskResult,
) {
    let (_, coverage) = both_forms_with(explorer, rule, move |device, form| {
        program(device, items, form)
    });
    assert_ne!(coverage.bound, Some(0));
}

macro_rules! workloads {
    ($($program:ident $rule:ident),*) => {$(
        mod $program {
            use super::*;

            #[test]
            fn passes_to_a_bound_and_its_bug_is_found() {
                check(quick().runs(700), 6, Rule::$rule, $program);
            }

            #[test]
            #[ignore = "slow"]
            fn slow_at_40_items_within_the_default_budgets() {
                check(Explorer::new().bound(1), 40, Rule::$rule, $program);
            }
        }
    )*};
}

workloads!(allocator UseAfterFree, condvar Race, bounded_channel Race, async_loader Race, callback_pool UseAfterFree, counter Race);
