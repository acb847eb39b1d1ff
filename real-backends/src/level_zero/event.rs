//! Event pools, and the reuse of their events.

use super::api::{FOR_EVER, ask, call, insist};
use super::context::{Context, Native};
use crate::common::Raw;
use inflight_level_zero_sys as ze;
use inflight_model::backend::{Error, Result};
use parking_lot::Mutex;
use std::{ptr::null_mut, sync::Arc};

const EVENTS_PER_POOL: u32 = 256;

/// A growing supply of host-visible events, with timestamps or without.
pub(super) struct EventPools {
    // The lock also keeps two threads from creating events in one pool at once.
    stock: Mutex<Stock>,
    flags: ze::ze_event_pool_flags_t,
    pub context: Arc<Context>,
}

/// Fields drop in order, so events go before their pools.
#[derive(Default)]
struct Stock {
    /// Events that nothing refers to any more. They may be signalled.
    free: Vec<Raw<ze::ze_event_handle_t>>,
    events: Vec<Native<ze::_ze_event_handle_t>>,
    pools: Vec<Native<ze::_ze_event_pool_handle_t>>,
}

/// An event, which goes back to its pool on drop.
pub(super) struct PoolEvent {
    event: Raw<ze::ze_event_handle_t>,
    pub pools: Arc<EventPools>,
}

impl EventPools {
    pub(super) fn new(context: &Arc<Context>, flags: ze::ze_event_pool_flags_t) -> Arc<Self> {
        Arc::new(Self {
            stock: Mutex::default(),
            flags: flags | ze::ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            context: Arc::clone(context),
        })
    }

    /// An event that is not signalled.
    pub(super) fn take(self: &Arc<Self>) -> Result<Arc<PoolEvent>> {
        let used = self.stock.lock().free.pop();
        let event = match used {
            Some(event) => {
                // SAFETY: `stock` keeps the event alive.
                unsafe { call!(self.context.loader(), zeEventHostReset(event.0)) }?;
                event
            }
            None => Raw(self.create()?),
        };
        let pools = Arc::clone(self);
        Ok(Arc::new(PoolEvent { event, pools }))
    }

    fn create(&self) -> Result<ze::ze_event_handle_t> {
        let (context, stock) = (&self.context, &mut *self.stock.lock());
        let created = stock.events.len();
        let pool = created / EVENTS_PER_POOL as usize;
        if pool == stock.pools.len() {
            let description = ze::ze_event_pool_desc_t {
                stype: ze::ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                flags: self.flags,
                count: EVENTS_PER_POOL,
                ..Default::default()
            };
            // SAFETY: the context is live, and no devices means all of them.
            stock.pools.push(Native::new(context, |into| unsafe {
                call!(
                    context.loader(),
                    zeEventPoolCreate(context.raw(), &description, 0, null_mut(), into)
                )
            })?);
        }
        // Host scope is what makes a command's writes visible along with its signal.
        let description = ze::ze_event_desc_t {
            stype: ze::ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: created as u32 % EVENTS_PER_POOL,
            signal: ze::ZE_EVENT_SCOPE_FLAG_HOST,
            wait: ze::ZE_EVENT_SCOPE_FLAG_HOST,
            ..Default::default()
        };
        // SAFETY: the pool is live and locked, and has no event at this index.
        let event = Native::new(context, |into| unsafe {
            call!(
                context.loader(),
                zeEventCreate(stock.pools[pool].raw(), &description, into)
            )
        })?;
        let handle = event.raw();
        stock.events.push(event);
        Ok(handle)
    }
}

impl PoolEvent {
    #[inline]
    pub(super) fn raw(&self) -> ze::ze_event_handle_t {
        self.event.0
    }

    pub(super) fn is_signalled(&self) -> Result<bool> {
        // SAFETY: the pools keep the event alive, and any thread may query it.
        unsafe { ask!(self.pools.context.loader(), zeEventQueryStatus(self.raw())) }
    }

    pub(super) fn wait(&self) -> Result<()> {
        insist("zeEventHostSynchronize", self.wait_at_most(FOR_EVER)?)
    }

    /// Waits up to `timeout` nanoseconds, and returns whether the event is signalled.
    pub(super) fn wait_at_most(&self, timeout: u64) -> Result<bool> {
        let loader = self.pools.context.loader();
        // SAFETY: the pools keep the event alive, and any thread may wait on it.
        unsafe { ask!(loader, zeEventHostSynchronize(self.raw(), timeout)) }
    }

    pub(super) fn signal(&self) -> Result<()> {
        // SAFETY: the pools keep the event alive, and any thread may signal it.
        unsafe { call!(self.pools.context.loader(), zeEventHostSignal(self.raw())) }
    }

    /// When the command that signalled the event started and ended.
    pub(super) fn ticks(&self) -> Result<ze::ze_kernel_timestamp_data_t> {
        if self.pools.flags & ze::ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP == 0 {
            return Err(Error::ProfilingOff);
        }
        let (loader, mut result) = (self.pools.context.loader(), Default::default());
        // SAFETY: the pools keep the event alive, and were created with timestamps.
        let ready = unsafe { ask!(loader, zeEventQueryKernelTimestamp(self.raw(), &mut result)) }?;
        ready.then_some(result.global).ok_or(Error::NotReady)
    }
}

impl Drop for PoolEvent {
    fn drop(&mut self) {
        self.pools.stock.lock().free.push(self.event);
    }
}
