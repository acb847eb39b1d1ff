//! What the backend asks of the driver, and what it does when the driver refuses. Some of the
//! loader's functions are replaced, and the rest reach the driver.

use super::discovery::{Lists, discover};
use super::{LevelZero, api};
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Submission, Work};
use inflight_model::{Backend, QueueOptions};
use parking_lot::Mutex;

fn open_with(lists: Lists, replace: impl FnOnce(&mut ze::Loader)) -> LevelZero {
    let mut devices = discover().unwrap().into_iter();
    let mut found = devices.find(|found| found.lists == lists).unwrap();
    // SAFETY: as in `api::loader`.
    let mut loader = unsafe { ze::Loader::new(ze::LOADER_NAME) }.unwrap();
    replace(&mut loader);
    found.loader = Box::leak(Box::new(loader));
    LevelZero::on(found).unwrap()
}

#[test]
#[ignore = "needs a Level Zero device"]
fn a_list_that_is_not_executed_fails_every_wait() {
    extern "C" fn refuse(
        _: ze::ze_command_queue_handle_t,
        _: u32,
        _: *mut ze::ze_command_list_handle_t,
        _: ze::ze_fence_handle_t,
    ) -> ze::ze_result_t {
        ze::ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
    }
    let backend = open_with(Lists::Regular, |loader| {
        loader.zeCommandQueueExecuteCommandLists = Ok(refuse);
    });
    let queue = backend.create_queue(QueueOptions::default()).unwrap();
    let marker = backend.submit(&queue, Submission::new(Work::Marker));
    let marker = marker.unwrap().unwrap();
    let refusal: Error = backend.flush(&queue).unwrap_err();
    assert!(refusal.to_string().contains("ExecuteCommandLists"));
    assert_eq!(backend.finish(&queue), Err(refusal.clone()));
    assert_eq!(backend.wait(&marker), Err(refusal.clone()));
    assert_eq!(backend.is_empty(&queue), Err(refusal.clone()));
    drop(queue);
    assert_eq!(backend.wait(&marker), Err(refusal));
}

#[test]
#[ignore = "needs a Level Zero device with three compute engines"]
fn only_a_queue_on_a_later_engine_is_explicit() {
    /// Whether each queue is on a later engine, and whether it has the flag.
    static ASKED: Mutex<Vec<(bool, bool)>> = Mutex::new(Vec::new());
    unsafe extern "C" fn create(
        context: ze::ze_context_handle_t,
        device: ze::ze_device_handle_t,
        description: *const ze::ze_command_queue_desc_t,
        into: *mut ze::ze_command_queue_handle_t,
    ) -> ze::ze_result_t {
        let real = api::loader()
            .unwrap()
            .zeCommandQueueCreate
            .as_ref()
            .unwrap();
        // SAFETY: the caller passes what the real function takes.
        let (asked, result) = unsafe { (*description, real(context, device, description, into)) };
        let is_explicit = asked.flags & ze::ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY != 0;
        ASKED.lock().push((asked.index > 0, is_explicit));
        result
    }
    let backend = open_with(Lists::Regular, |loader| {
        loader.zeCommandQueueCreate = Ok(create);
    });
    ASKED.lock().clear();
    for _ in 0..2 {
        let queue = backend.create_queue(QueueOptions::default()).unwrap();
        let marker = backend.submit(&queue, Submission::new(Work::Marker));
        backend.wait(&marker.unwrap().unwrap()).unwrap();
    }
    assert_eq!(*ASKED.lock(), [(false, false), (true, true)]);
}
