//! Telling what DPC++ does by itself from what a SYCL program asks of it.

use inflight_intercept::{Frame, Site};
use inflight_simulator::Call;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

/// So many of its polls are refused between two submissions. That bounds the work that it keeps
/// polling, and ends a loop that waits.
const MOST_REFUSALS: u32 = 256;

static IS_LOADED: AtomicBool = AtomicBool::new(false);
static REFUSALS: AtomicU32 = AtomicU32::new(0);

fn is_on_stack(site: &Site) -> bool {
    site.stack().iter().any(|frame| {
        matches!(frame, Frame::Native { module, .. } if module.contains("/libur_adapter_level_zero"))
    })
}

/// Every client creates a context, so other programs never pay for a look at their stack.
pub(crate) fn note_new_context(call: &Call) {
    IS_LOADED.fetch_or(is_on_stack(&call.site()), Relaxed);
}

pub(crate) fn note_submission() {
    REFUSALS.store(0, Relaxed);
}

/// Whether one of DPC++'s Level Zero adapters makes this call.
pub(crate) fn is_caller(call: &Call) -> bool {
    IS_LOADED.load(Relaxed) && is_on_stack(&call.site())
}

/// Whether to say "not ready" to a poll of work that the host does not know to have finished.
///
/// DPC++ polls in passing, to recycle events and lists. A yes would order that work before all
/// that the program does next, and so hide a missing dependency.
pub(crate) fn refuses_poll(call: &Call) -> bool {
    static IN_PASSING: LazyLock<Mutex<FxHashMap<Site, bool>>> = LazyLock::new(Mutex::default);
    if !IS_LOADED.load(Relaxed) || REFUSALS.load(Relaxed) >= MOST_REFUSALS {
        return false;
    }
    let sites = || IN_PASSING.lock().unwrap_or_else(PoisonError::into_inner);
    let site = call.site();
    let known = sites().get(&site).copied();
    let refuses = known.unwrap_or_else(|| {
        let refuses = is_in_passing(&site.symbols());
        sites().insert(site, refuses);
        refuses
    });
    REFUSALS.fetch_add(refuses.into(), Relaxed);
    refuses
}

/// A program's own query reaches the adapter through one of the Unified Runtime's `ur…Info`
/// functions, outside any submission.
fn is_in_passing(symbols: &[String]) -> bool {
    let is_submitting = symbols
        .iter()
        .any(|name| name.contains("sycl3_V17handler8finalize"));
    let is_entry = |name: &&String| {
        name.strip_prefix("ur")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let entry = symbols.iter().find(is_entry);
    entry.is_some_and(|entry| is_submitting || !entry.ends_with("Info"))
}
