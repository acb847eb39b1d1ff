//! The devices that the bridge lists, and what each can do.

use super::{api::Bridge, context::Context};
use crate::Absent;
use inflight_model::{Api, Contract, Feature, Rule};

/// The names of the SYCL devices, by index. Each starts with the compiler's version.
pub(crate) fn names() -> Result<Vec<String>, Absent> {
    let bridge = Bridge::get()?;
    // SAFETY: the bridge only hands each name to the sink.
    let names = bridge.texts("device::get_devices", |sink, to| unsafe {
        (bridge.names)(sink, to)
    })?;
    Ok(names
        .iter()
        .map(|name| format!("{}, {name}", bridge.compiler))
        .collect())
}

/// SYCL's contract, less the extensions and aspects that are missing.
pub(super) fn contract(context: &Context, tells_emptiness: bool) -> Contract {
    use Feature::*;
    let mut contract = Api::Sycl.contract();
    for (present, features) in [
        (context.can.host_tasks, HostTasks | HoldBefore | AsyncErrors),
        (context.can.barriers, OutOfOrder.into()),
        (context.can.profiling, Stamps.into()),
        (context.can.host_atomics, HoldInKernel.into()),
        (context.can.shared_memory, Prefetch.into()),
        (context.can.graphs, Graphs | PendingReplays),
        (tells_emptiness, Emptiness.into()),
    ] {
        if !present {
            contract = contract.without(features);
        }
    }
    if !context.can.flush {
        // Only sycl_khr_queue_flush promises that.
        contract.promises -= Rule::FlushDrives;
    }
    contract
}
