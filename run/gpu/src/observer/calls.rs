//! What is done at the entry and at the exit of each call that matters.
//!
//! A handle or an address ends at the entry, since another thread may get it before the exit.

use super::{
    graph::Graph,
    graphs,
    state::{lock, settle_all},
    submit::{Submission, end_wait},
};
use crate::{
    Gap,
    device::{driver, output},
    program::{Call, Out, Size},
    trace::{Allocation, At, Awaited, Caller, Handle, Memory, RawStream, Step, Work},
};
use inflight_cuda_rules::free_waits;
use inflight_intercept::{Site, findings};
use inflight_model::Api;

/// What a call's exit needs.
pub enum Entered {
    Submission(Submission),
    Instantiate(Out<Handle>, Graph),
    Update(Handle, Graph),
    Other(Call),
}

pub fn enter(mut by: Caller, name: &'static str, mut call: Call) -> Entered {
    let site = matches!(call, Call::Submit(..) | Call::Free(_) | Call::Unmap(_));
    let site = site.then(|| Site::capture(name));
    let mut state = lock();
    state.update_modules(by);
    match (call, site) {
        (Call::Submit(stream, command), Some(site)) => {
            let own = output(|it| driver::stream_context(stream, it)).unwrap_or(by.context);
            // A stream may belong to another context than the current one.
            let is_foreign = own != by.context && own.0 != 0;
            if is_foreign {
                by.context = own;
            }
            let _scope = is_foreign.then(|| driver::Scope::enter(own));
            return Entered::Submission(Submission::enter(state, by, stream, command, site));
        }
        (Call::Free(start), Some(site)) => {
            state.poll();
            if free_waits(state.analysis.memory_at(start)) {
                state = settle_all(state);
            }
            state.step(by, Step::Free(start, At(site)));
            return Entered::Other(Call::ChangeModules);
        }
        (Call::Unmap(bytes), Some(site)) => {
            state.step(by, Step::Unmap(bytes, At(site)));
            return Entered::Other(Call::ChangeModules);
        }
        (Call::Instantiate(out, graph), _) => {
            return Entered::Instantiate(out, graphs::read(state, by, graph));
        }
        (Call::Update(executable, graph), _) => {
            return Entered::Update(executable, graphs::read(state, by, graph));
        }
        (other, _) => call = other,
    }
    match call {
        Call::Wait(Awaited::Context(Handle(0)), _) => {
            state.step(by, Step::BeginWait(Awaited::Context(by.context)));
        }
        Call::Wait(of, _) => state.step(by, Step::BeginWait(of)),
        Call::DestroyStream(stream) => state.step(by, Step::DestroyStream(stream)),
        Call::DestroyEvent(event) => {
            state.graphs.set_captured(event, false);
            state.step(by, Step::Destroy(event));
        }
        Call::DestroyExecutable(graph) => {
            state.graphs.remove(graph);
            state.step(by, Step::Destroy(graph));
        }
        Call::DestroyGraph(graph) => state.graphs.destroy(graph),
        Call::BeginCapture(stream) => {
            let _ = state.recorder(by.context);
            state.graphs.begin_capture(by, stream);
        }
        Call::ReleaseContext => drop(settle_all(state)),
        Call::Unsupported => findings::unsupported(Site::capture(name), name.into()),
        _ => {}
    }
    Entered::Other(call)
}

/// `result` is the call's `CUresult`.
pub fn exit(by: Caller, name: &'static str, entered: Entered, result: i32) {
    let awaited_event = match &entered {
        Entered::Submission(submission) => submission.awaited_event(),
        Entered::Other(Call::Wait(Awaited::Event(event), _)) => Some(*event),
        _ => None,
    };
    if ![0, driver::NOT_READY].contains(&result)
        && awaited_event.is_some_and(|event| lock().graphs.is_captured(event))
    {
        let what = "fails, since its event was last recorded in a stream capture";
        findings::misuse(Api::Cuda, Site::capture(name), what.into());
    }
    match entered {
        Entered::Submission(submission) => {
            let own = submission.context();
            let _scope = (own != by.context).then(|| driver::Scope::enter(own));
            submission.exit(result == 0);
        }
        Entered::Other(Call::BeginCapture(stream) | Call::EndCapture(stream)) => {
            lock().graphs.review_capture(by, stream);
        }
        _ if result != 0 => {}
        Entered::Instantiate(out, graph) => {
            if let Some(handle) = out.get() {
                graphs::instantiated(&mut lock(), by, handle, graph);
            }
        }
        Entered::Update(handle, new) => {
            if let Some(graph) = lock().graphs.executable(handle) {
                graph.update(new);
            }
        }
        Entered::Other(call) => succeeded(by, name, call),
    }
}

fn succeeded(by: Caller, name: &'static str, call: Call) {
    let allocate = |start: Option<u64>, size: u64, memory, is_registered| {
        if let Some(start) = start.filter(|&start| start != 0) {
            let allocation = Allocation {
                bytes: start..start.saturating_add(size),
                memory,
                is_registered,
            };
            let site = Site::capture(name);
            let mut state = lock();
            state.update_modules(by);
            state.allocate(by, allocation, site);
        }
    };
    let or_current = |context: Handle| if context.0 == 0 { by.context } else { context };
    match call {
        Call::CreateStream(out, flags) => {
            if let Some(stream) = out.get() {
                let context = output(|it| driver::stream_context(stream, it)).unwrap_or(by.context);
                // The primary context stands for its green ones, since waiting for it waits for them.
                let context = if by.context.0 == 0 {
                    context
                } else {
                    by.context
                };
                lock().step(
                    Caller { context, ..by },
                    Step::CreateStream { stream, flags },
                );
            }
        }
        Call::Allocate(start, Size::Bytes(size), memory) => {
            allocate(start.get(), size, memory, false)
        }
        Call::Allocate(start, Size::Rows(pitch, rows), memory) => {
            allocate(
                start.get(),
                pitch.get().unwrap_or(0).saturating_mul(rows),
                memory,
                false,
            );
        }
        Call::Map(bytes, memory) => {
            allocate(
                Some(bytes.start),
                bytes.end - bytes.start,
                memory,
                memory == Memory::Pinned,
            );
        }
        Call::Import(address) => {
            let (mut start, mut size) = (0, 0);
            let _ = driver::address_range(&mut start, &mut size, address.get().unwrap_or(0));
            allocate(Some(start), size, Memory::Device, false);
            lock().analysis.count(Gap::OtherProcess);
        }
        Call::Wait(_, via) => drop(end_wait(lock(), by, via)),
        Call::RecordContext(context, event) => {
            let context = or_current(context);
            let (work, at) = (
                Work::RecordContext { context, event },
                At(Site::capture(name)),
            );
            // No stream has this handle, so the marker orders nothing else.
            lock().step(by, Step::Submit(RawStream(3), work, at));
        }
        Call::ContextWaits(context, event) => {
            let context = or_current(context);
            lock().step(by, Step::ContextWaits { context, event });
        }
        Call::AddNode(out) => {
            let site = Site::capture(name);
            if let Some(node) = out.get() {
                lock().graphs.name_node(node, site);
            }
        }
        Call::ChangeNode(graph, node, change) => graphs::change(lock(), by, graph, node, change),
        Call::SyncMemops => lock().has_sync_memops = true,
        Call::ChangeModules => lock().update_modules(by),
        Call::Unobserved(gap) => lock().analysis.count(gap),
        _ => {}
    }
}
