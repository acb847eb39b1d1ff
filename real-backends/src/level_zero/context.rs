//! A context, and the handles that live in it.

use super::api::call;
use super::discovery::Found;
use crate::common::{Deferred, Raw, outside_host_task};
use inflight_level_zero_sys as ze;
use inflight_model::backend::Result;
use std::sync::{Arc, atomic::AtomicUsize};
use std::{ffi::c_void, ptr::null_mut};

/// A context on one device.
pub(super) struct Context {
    pub found: Found,
    /// The bytes of the buffers that were dropped while a queue kept them, since the last reclaim.
    pub kept_bytes: AtomicUsize,
    handle: Raw<ze::ze_context_handle_t>,
    /// The handles that were dropped inside a host task.
    deferred: Deferred<(Destroy, Raw<*mut c_void>)>,
}

/// Destroys a live handle of a context, which neither the host nor the device will use again.
type Destroy = unsafe fn(&ze::Loader, ze::ze_context_handle_t, *mut c_void) -> Result<()>;

impl Context {
    pub(super) fn new(found: Found) -> Result<Arc<Self>> {
        let description = ze::ze_context_desc_t {
            stype: ze::ZE_STRUCTURE_TYPE_CONTEXT_DESC,
            ..Default::default()
        };
        let mut handle = Raw(null_mut());
        // SAFETY: the loader gave out the driver, and the pointers are to locals.
        unsafe {
            call!(
                found.loader,
                zeContextCreate(found.driver.0, &description, &mut handle.0)
            )
        }?;
        Ok(Arc::new(Self {
            found,
            kept_bytes: AtomicUsize::new(0),
            handle,
            deferred: Deferred::default(),
        }))
    }

    #[inline]
    pub(super) fn loader(&self) -> &'static ze::Loader {
        self.found.loader
    }

    pub(super) fn raw(&self) -> ze::ze_context_handle_t {
        self.handle.0
    }

    pub(super) fn device(&self) -> ze::ze_device_handle_t {
        self.found.device.0
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let (loader, handle, left) = (self.loader(), self.handle, self.deferred.take());
        outside_host_task(move || {
            let context = handle;
            // SAFETY: everything that was created in the context held it, and so has been dropped.
            unsafe {
                for ((destroy, object), ()) in left {
                    let _ = destroy(loader, context.0, object.0);
                }
                let _ = call!(loader, zeContextDestroy(context.0));
            }
        });
    }
}

/// What a kind of handle points to.
pub(super) trait Object {
    const DESTROY: Destroy;
}

macro_rules! objects {
    ($($object:ident $destroy:ident;)*) => {$(
        impl Object for ze::$object {
            // SAFETY: the terms of `Destroy` are the call's.
            const DESTROY: Destroy = |loader, _, handle| unsafe { call!(loader, $destroy(handle.cast())) };
        }
    )*};
}

objects! {
    _ze_command_queue_handle_t zeCommandQueueDestroy;
    _ze_command_list_handle_t zeCommandListDestroy;
    _ze_fence_handle_t zeFenceDestroy;
    _ze_event_pool_handle_t zeEventPoolDestroy;
    _ze_event_handle_t zeEventDestroy;
    _ze_module_handle_t zeModuleDestroy;
    _ze_module_build_log_handle_t zeModuleBuildLogDestroy;
    _ze_kernel_handle_t zeKernelDestroy;
}

impl Object for c_void {
    const DESTROY: Destroy = |loader, context, memory| {
        // SAFETY: the terms of `Destroy` are the call's.
        unsafe { call!(loader, zeMemFree(context, memory)) }
    };
}

/// A handle or an allocation, destroyed on drop.
///
/// Level Zero counts no references, so its owner keeps this for as long as the device may use it.
pub(super) struct Native<T: Object> {
    handle: Raw<*mut T>,
    pub context: Arc<Context>,
}

impl<T: Object> Native<T> {
    /// Owns the handle that `create` writes.
    pub(super) fn new(
        context: &Arc<Context>,
        create: impl FnOnce(&mut *mut T) -> Result<()>,
    ) -> Result<Self> {
        let mut handle = Raw(null_mut());
        create(&mut handle.0)?;
        Ok(Self::own(context, handle.0))
    }

    /// Owns a handle that the context gave out.
    pub(super) fn own(context: &Arc<Context>, handle: *mut T) -> Self {
        Self {
            handle: Raw(handle),
            context: Arc::clone(context),
        }
    }

    #[inline]
    pub(super) fn raw(&self) -> *mut T {
        self.handle.0
    }

    #[inline]
    pub(super) fn loader(&self) -> &'static ze::Loader {
        self.context.loader()
    }
}

impl<T: Object> Drop for Native<T> {
    fn drop(&mut self) {
        let context = &self.context;
        context
            .deferred
            .push((T::DESTROY, Raw(self.raw().cast())), ());
        context.deferred.sweep(|(destroy, object), ()| {
            // SAFETY: its only owner kept it for as long as the device used it.
            let _ = unsafe { destroy(context.loader(), context.raw(), object.0) };
        });
    }
}
