//! The Level Zero backend beside the same calls made by hand, on the first device: batches of small
//! fills with an event each on an in-order immediate list, and then a wait on the queue.

#![allow(unsafe_code)]

use inflight::DeviceId;
use inflight::backend::{Api, Backend, Place, QueueOptions, Span, Submission, Work};
use inflight_level_zero_sys::*;
use std::{ptr::null_mut, time::Instant};

const BATCHES: [usize; 3] = [1, 100, 2_000];
const COMMANDS: usize = 8_000;
const REPEATS: usize = 7;

/// A description that has only its type and these fields.
macro_rules! described {
    ($type:ident, $stype:ident $(, $field:ident: $value:expr)*) => {
        &$type { stype: $stype, $($field: $value,)* ..Default::default() }
    };
}

/// What runs one batch by hand, with events that were created beforehand.
fn by_hand(ze: &Loader) -> impl Fn(usize) {
    let ok = |result| assert_eq!(result, ZE_RESULT_SUCCESS);
    let (mut driver, mut device, mut context) = (null_mut(), null_mut(), null_mut());
    let (mut list, mut pool, mut memory) = (null_mut(), null_mut(), null_mut());
    let mut events = vec![null_mut(); BATCHES[2]];
    // SAFETY: each call gets handles that an earlier one gave out, and pointers to locals.
    unsafe {
        ok(ze.zeDriverGet(&mut 1, &mut driver));
        ok(ze.zeDeviceGet(driver, &mut 1, &mut device));
        ok(ze.zeContextCreate(
            driver,
            described!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC),
            &mut context,
        ));
        let in_order = described!(ze_command_queue_desc_t, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            flags: ZE_COMMAND_QUEUE_FLAG_IN_ORDER, mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
        ok(ze.zeCommandListCreateImmediate(context, device, in_order, &mut list));
        let plain = described!(
            ze_device_mem_alloc_desc_t,
            ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC
        );
        ok(ze.zeMemAllocDevice(context, plain, 64, 64, device, &mut memory));
        let all = described!(ze_event_pool_desc_t, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE, count: events.len() as u32);
        ok(ze.zeEventPoolCreate(context, all, 0, null_mut(), &mut pool));
        for (index, event) in (0..).zip(&mut events) {
            let one = described!(ze_event_desc_t, ZE_STRUCTURE_TYPE_EVENT_DESC,
                index: index, signal: ZE_EVENT_SCOPE_FLAG_HOST, wait: ZE_EVENT_SCOPE_FLAG_HOST);
            ok(ze.zeEventCreate(pool, one, event));
        }
    }
    // SAFETY: the handles are never destroyed, and each batch has finished before the next.
    move |batch| unsafe {
        for &event in &events[..batch] {
            ok(ze.zeEventHostReset(event));
            ok(ze.zeCommandListAppendMemoryFill(
                list,
                memory,
                [1_u8].as_ptr().cast(),
                1,
                64,
                event,
                0,
                null_mut(),
            ));
        }
        ok(ze.zeCommandListHostSynchronize(list, u64::MAX));
    }
}

fn main() {
    let backend = match DeviceId::Driver(Api::LevelZero, 0).backend() {
        Ok(backend) => backend,
        Err(why) => return println!("Level Zero was not measured: {why}"),
    };
    println!("{}", backend.describe().name);
    // SAFETY: the backend has just loaded this library as Level Zero's loader.
    let loader = unsafe { Loader::new(LOADER_NAME) }.unwrap();
    let queue = backend.create_queue(QueueOptions::default()).unwrap();
    let buffer = backend.create_buffer(Place::Device, 64).unwrap();
    let through_backend = |batch| {
        for _ in 0..batch {
            let (to, pattern) = (Span::new(&buffer, 0..64), &[1][..]);
            backend
                .submit(&queue, Submission::new(Work::Fill { to, pattern }))
                .unwrap();
        }
        backend.finish(&queue).unwrap();
    };
    let ways: [&dyn Fn(usize); 2] = [&by_hand(&loader), &through_backend];
    for batch in BATCHES {
        let mut best = [f64::MAX; 2];
        for way in [0, 1].repeat(REPEATS) {
            let began = Instant::now();
            (0..COMMANDS / batch).for_each(|_| ways[way](batch));
            best[way] = best[way].min(began.elapsed().as_secs_f64() * 1e6 / COMMANDS as f64);
        }
        let [bare, ours] = best;
        println!(
            "batches of {batch:5}: by hand {bare:.2} µs a command, backend {ours:.2} µs, ratio {:.2}",
            ours / bare
        );
    }
}
