//! What each function of the driver means for the order of commands and for memory.

use super::{
    Arguments, Out,
    layout::{
        BatchCopy3d, Copy2d, Copy3d, CopyAttributes, KernelCall, LaunchConfig, MemoryOperation,
        Memset, ValueOperation, node,
    },
};
use crate::{
    Gap,
    trace::{Awaited, Form, Handle, Memory, RawStream, Region, Work},
};
use inflight_cuda_rules::StreamHandle;
use inflight_races::Via;
use std::ops::Range;

/// A call that matters.
pub enum Call {
    CreateStream(Out<RawStream>, u32),
    DestroyStream(RawStream),
    DestroyEvent(Handle),
    Allocate(Out<u64>, Size, Memory),
    /// Memory is mapped or registered at a given address.
    Map(Range<u64>, Memory),
    /// Memory of another process or API is mapped.
    Import(Out<u64>),
    Free(u64),
    Unmap(Range<u64>),
    Submit(RawStream, Command),
    RecordContext(Handle, Handle),
    ContextWaits(Handle, Handle),
    Wait(Awaited, Via),
    BeginCapture(RawStream),
    EndCapture(RawStream),
    AddNode(Out<Handle>),
    DestroyGraph(Handle),
    Instantiate(Out<Handle>, Handle),
    /// An executable graph takes over the parameters of another graph.
    Update(Handle, Handle),
    /// A node of an executable graph is changed.
    ChangeNode(Handle, Handle, NodeChange),
    DestroyExecutable(Handle),
    /// Copies and memsets with no stream may block from now on.
    SyncMemops,
    /// A module may come or go.
    ChangeModules,
    /// A context may end.
    ReleaseContext,
    Unobserved(Gap),
    /// Something whose order cannot be followed.
    Unsupported,
}

pub enum Size {
    Bytes(u64),
    /// A pitch that the driver chooses, and a height.
    Rows(Out<u64>, u64),
}

/// What is submitted to a stream.
pub enum Command {
    Work(Work),
    /// A copy between contexts that has no stream, and is ordered with all work of both.
    PeerCopy(Work),
    Launch(KernelCall, Option<LaunchConfig>),
    LaunchGraph(Handle),
    HostFunction,
    Values(Vec<ValueOperation>),
    Allocate(Out<u64>, u64),
    Free(u64),
    Unobserved(Gap),
}

pub enum NodeChange {
    Kernel(KernelCall),
    Work(Work),
    Enable(bool),
    Unknown,
}

/// The name of an entry point, in parts.
struct Name<'a> {
    base: &'a str,
    version: u8,
    is_per_thread: bool,
}

impl<'a> Name<'a> {
    fn of(symbol: &'a str) -> Self {
        let mut parts = symbol.split('_');
        let base = parts.next().unwrap_or_default();
        let version = parts
            .clone()
            .find_map(|it| it.strip_prefix('v')?.parse().ok());
        Self {
            base,
            version: version.unwrap_or(1),
            is_per_thread: parts.any(|it| it == "ptsz" || it == "ptds"),
        }
    }

    fn stream(&self, raw: usize) -> RawStream {
        RawStream(match StreamHandle::of(raw, self.is_per_thread) {
            StreamHandle::Legacy => 1,
            StreamHandle::PerThread => 2,
            StreamHandle::Created(raw) => raw,
        })
    }
}

fn bytes(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

impl Call {
    /// The name that `cuda.h` gives an entry point.
    pub fn name(symbol: &str) -> &str {
        Name::of(symbol).base
    }

    /// `None` if calls of this function never matter.
    pub fn read(symbol: &str, arguments: &mut Arguments) -> Option<Self> {
        let (name, a) = (Name::of(symbol), arguments);
        let stream = |a: &mut Arguments| name.stream(a.next());
        let submit = |command, a: &mut Arguments| Self::Submit(stream(a), command);
        Some(match name.base {
            "cuStreamCreate" | "cuStreamCreateWithPriority" => {
                Self::CreateStream(a.next(), a.next())
            }
            "cuGreenCtxStreamCreate" => Self::CreateStream(a.next(), a.skip::<Handle>().next()),
            "cuStreamDestroy" => Self::DestroyStream(a.next()),
            "cuEventDestroy" => Self::DestroyEvent(a.next()),
            "cuEventRecord" | "cuEventRecordWithFlags" => {
                submit(Command::Work(Work::Record(a.next())), a)
            }
            "cuStreamWaitEvent" => {
                Self::Submit(stream(a), Command::Work(Work::WaitEvent(a.next())))
            }
            "cuCtxRecordEvent" => Self::RecordContext(a.next(), a.next()),
            "cuCtxWaitEvent" => Self::ContextWaits(a.next(), a.next()),
            "cuStreamSynchronize" => Self::Wait(Awaited::Stream(stream(a)), Via::Wait),
            "cuStreamQuery" => Self::Wait(Awaited::Stream(stream(a)), Via::Empty),
            "cuEventSynchronize" => Self::Wait(Awaited::Event(a.next()), Via::Wait),
            "cuEventQuery" => Self::Wait(Awaited::Event(a.next()), Via::Status),
            "cuCtxSynchronize" if name.version == 1 => {
                Self::Wait(Awaited::Context(Handle::default()), Via::Wait)
            }
            "cuCtxSynchronize" => Self::Wait(Awaited::Context(a.next()), Via::Wait),

            "cuLaunchKernel" | "cuLaunchCooperativeKernel" => {
                let (function, geometry, stream) = (a.next(), a.next(), stream(a));
                let mut call = KernelCall {
                    function,
                    geometry,
                    parameters: a.next(),
                    ..KernelCall::default()
                };
                if name.base == "cuLaunchKernel" {
                    call.extra = a.next();
                }
                Self::Submit(stream, Command::Launch(call, None))
            }
            "cuLaunchKernelEx" => match a.pointee::<LaunchConfig>() {
                Some(config) => {
                    let call = KernelCall {
                        function: a.next(),
                        geometry: config.geometry,
                        parameters: a.next(),
                        extra: a.next(),
                        ..KernelCall::default()
                    };
                    Self::Submit(
                        name.stream(config.stream.0),
                        Command::Launch(call, Some(config)),
                    )
                }
                None => Self::ChangeModules,
            },
            "cuLaunchHostFunc" | "cuStreamAddCallback" => {
                Self::Submit(stream(a), Command::HostFunction)
            }
            "cuStreamWaitValue32"
            | "cuStreamWaitValue64"
            | "cuStreamWriteValue32"
            | "cuStreamWriteValue64" => {
                let stream = stream(a);
                let bytes = bytes(a.next(), if name.base.ends_with("32") { 4 } else { 8 });
                let operation = if name.base.contains("Wait") {
                    ValueOperation::Wait(bytes)
                } else {
                    ValueOperation::Write(bytes)
                };
                Self::Submit(stream, Command::Values(vec![operation]))
            }
            "cuStreamBatchMemOp" => {
                let (stream, count) = (stream(a), a.next());
                Self::Submit(
                    stream,
                    Command::Values(MemoryOperation::read_all(a.next(), count)),
                )
            }
            "cuStreamAttachMemAsync" => Self::Submit(stream(a), Command::Work(Work::Marker)),
            "cuGraphUpload" => submit(Command::Work(Work::Marker), a.skip::<Handle>()),
            "cuMemPrefetchAsync" if name.version == 1 => submit(
                Command::Work(Work::Marker),
                a.skip::<[u64; 2]>().skip::<i32>(),
            ),
            "cuMemPrefetchAsync" => submit(
                Command::Work(Work::Marker),
                a.skip::<[u64; 2]>().skip::<[u32; 3]>(),
            ),
            "cuSignalExternalSemaphoresAsync" | "cuWaitExternalSemaphoresAsync" => submit(
                Command::Unobserved(Gap::OtherProcess),
                a.skip::<[u64; 2]>().skip::<u32>(),
            ),
            "cuMemBatchDecompressAsync" => submit(
                Command::Unobserved(Gap::UnknownCommand),
                a.skip::<[u64; 4]>(),
            ),

            "cuMemAllocAsync" => submit(Command::Allocate(a.next(), a.next()), a),
            "cuMemAllocFromPoolAsync" => {
                submit(Command::Allocate(a.next(), a.next()), a.skip::<Handle>())
            }
            "cuMemFreeAsync" => submit(Command::Free(a.next()), a),
            // The first versions of these have addresses of 32 bits.
            "cuMemAlloc" | "cuMemAllocPitch" | "cuMemAllocHost" | "cuMemFree"
                if name.version == 1 =>
            {
                Self::Unsupported
            }
            "cuMemAlloc" => Self::Allocate(a.next(), Size::Bytes(a.next()), Memory::Device),
            "cuMemAllocPitch" => {
                let (start, pitch) = (a.next(), a.next());
                Self::Allocate(
                    start,
                    Size::Rows(pitch, a.skip::<u64>().next()),
                    Memory::Device,
                )
            }
            "cuMemAllocManaged" => Self::Allocate(a.next(), Size::Bytes(a.next()), Memory::Managed),
            "cuMemAllocHost" | "cuMemHostAlloc" => {
                Self::Allocate(a.next(), Size::Bytes(a.next()), Memory::Pinned)
            }
            "cuMemHostRegister" => Self::Map(bytes(a.next(), a.next()), Memory::Pinned),
            "cuMemMap" => Self::Map(bytes(a.next(), a.next()), Memory::Device),
            "cuMemUnmap" => Self::Unmap(bytes(a.next(), a.next())),
            "cuIpcOpenMemHandle" | "cuMemPoolImportPointer" | "cuExternalMemoryGetMappedBuffer" => {
                Self::Import(a.next())
            }
            "cuMemFree" | "cuMemFreeHost" | "cuMemHostUnregister" | "cuIpcCloseMemHandle" => {
                Self::Free(a.next())
            }
            "cuPointerSetAttribute" => Self::SyncMemops,

            "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => Self::BeginCapture(stream(a)),
            "cuStreamEndCapture" => Self::EndCapture(stream(a)),
            "cuGraphDestroy" => Self::DestroyGraph(a.next()),
            "cuGraphInstantiate"
            | "cuGraphInstantiateWithFlags"
            | "cuGraphInstantiateWithParams" => Self::Instantiate(a.next(), a.next()),
            "cuGraphExecUpdate" => Self::Update(a.next(), a.next()),
            "cuGraphExecDestroy" => Self::DestroyExecutable(a.next()),
            "cuGraphLaunch" => submit(Command::LaunchGraph(a.next()), a),
            "cuGraphExecHostNodeSetParams" | "cuGraphExecGetFlags" | "cuGraphExecGetId" => {
                return None;
            }
            base if base.starts_with("cuGraphExec") || base == "cuGraphNodeSetEnabled" => {
                let (graph, node) = (a.next(), a.next());
                Self::ChangeNode(
                    graph,
                    node,
                    node_change(&name, a).unwrap_or(NodeChange::Unknown),
                )
            }
            base if base.starts_with("cuGraphAdd") && base.ends_with("Node") => {
                Self::AddNode(a.next())
            }

            "cuModuleGetGlobal"
            | "cuLibraryGetGlobal"
            | "cuLibraryGetManaged"
            | "cuModuleUnload"
            | "cuLibraryUnload"
            | "cuModuleLoad"
            | "cuModuleLoadData"
            | "cuModuleLoadDataEx"
            | "cuModuleLoadFatBinary"
            | "cuLibraryLoadData"
            | "cuLibraryGetModule"
            | "cuKernelGetFunction" => Self::ChangeModules,
            "cuCtxDestroy" | "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset" => {
                Self::ReleaseContext
            }
            "cuArrayCreate"
            | "cuArray3DCreate"
            | "cuMipmappedArrayCreate"
            | "cuTexObjectCreate"
            | "cuSurfObjectCreate" => Self::Unobserved(Gap::Texture),
            "cuIpcOpenEventHandle"
            | "cuMemImportFromShareableHandle"
            | "cuGraphicsMapResources" => Self::Unobserved(Gap::OtherProcess),
            "cuLaunch"
            | "cuLaunchGrid"
            | "cuLaunchGridAsync"
            | "cuGreenCtxRecordEvent"
            | "cuGreenCtxWaitEvent"
            | "cuLaunchCooperativeKernelMultiDevice" => Self::Unsupported,
            base if base.starts_with("cuMemcpy") || base.starts_with("cuMemset") => {
                transfer(&name, a).unwrap_or(Self::Unsupported)
            }
            _ => return None,
        })
    }
}

/// A copy or a memset, unless it is an unknown one.
fn transfer(name: &Name, a: &mut Arguments) -> Option<Call> {
    let (kind, form) = match name.base.strip_suffix("Async") {
        Some(kind) => (kind, Form::Async),
        None => (name.base, Form::Plain),
    };
    let copy = |to: Option<u64>, from: Option<u64>, size| {
        let [from, to] = [from, to].map(|start| Some(Region::new(start?, size, [])));
        Work::Copy { from, to, form }
    };
    let has_short_addresses = name.version == 1
        && match kind.strip_prefix("cuMemcpy") {
            Some(rest) => rest.contains("to") || ["2D", "2DUnaligned", "3D"].contains(&rest),
            None => form == Form::Plain,
        };
    let work = match kind {
        _ if has_short_addresses => return None,
        "cuMemcpy" | "cuMemcpyHtoD" | "cuMemcpyDtoH" | "cuMemcpyDtoD" => {
            copy(Some(a.next()), Some(a.next()), a.next())
        }
        "cuMemcpyPeer" => {
            let (to, from) = (a.next(), a.skip::<Handle>().next());
            copy(Some(to), Some(from), a.skip::<Handle>().next())
        }
        "cuMemcpyDtoA" | "cuMemcpyHtoA" => copy(None, Some(a.skip::<[u64; 2]>().next()), a.next()),
        "cuMemcpyAtoD" | "cuMemcpyAtoH" => copy(Some(a.next()), None, a.skip::<[u64; 2]>().next()),
        "cuMemcpyAtoA" => copy(None, None, 0),
        "cuMemcpy2D" | "cuMemcpy2DUnaligned" => a
            .pointee::<Copy2d>()
            .map_or(Work::Marker, |it| it.work(form)),
        "cuMemcpy3D" | "cuMemcpy3DPeer" => a
            .pointee::<Copy3d>()
            .map_or(Work::Marker, |it| it.work(form)),
        "cuMemcpyWithAttributes" => {
            let (to, from, size) = (a.next(), a.next(), a.next());
            batch(&[to], &[from], &[size], Arguments::array(a.next(), 1))
        }
        "cuMemcpyBatch" => {
            let (arrays, count) = (a.next::<[*const u64; 3]>(), a.next());
            let [to, from, sizes] = arrays.map(|it| Arguments::array(it, count));
            let attributes = Arguments::array(a.next(), a.skip::<usize>().next());
            if name.version == 1 {
                a.skip::<usize>();
            }
            batch(to, from, sizes, attributes)
        }
        "cuMemcpy3DBatch" | "cuMemcpy3DWithAttributes" => {
            let is_batch = kind == "cuMemcpy3DBatch";
            let count = if is_batch { a.next() } else { 1 };
            let work = BatchCopy3d::work(Arguments::array(a.next(), count));
            if is_batch && name.version == 1 {
                a.skip::<usize>();
            }
            a.skip::<u64>();
            work
        }
        _ => {
            let shape = kind.strip_prefix("cuMemsetD")?;
            let (bits, is_2d) = shape
                .strip_prefix("2D")
                .map_or((shape, false), |it| (it, true));
            let (start, pitch) = (a.next(), if is_2d { a.next() } else { 0 });
            let memset = Memset {
                start,
                pitch,
                // Whatever its size, the value is followed by a field that is aligned to 8.
                value: a.next::<u8>().into(),
                element: bits.parse::<u32>().ok()? / 8,
                width: a.next(),
                height: if is_2d { a.next() } else { 1 },
            };
            memset.work(form)
        }
    };
    Some(match form {
        Form::Async => Call::Submit(name.stream(a.next()), Command::Work(work)),
        _ if kind.ends_with("Peer") => Call::Submit(name.stream(0), Command::PeerCopy(work)),
        _ => Call::Submit(name.stream(0), Command::Work(work)),
    })
}

fn batch(to: &[u64], from: &[u64], sizes: &[u64], attributes: &[CopyAttributes]) -> Work {
    let regions = |starts: &[u64]| {
        let copies = starts.iter().zip(sizes);
        copies
            .map(|(&start, &size)| Region::new(start, size, []))
            .collect()
    };
    let reads_in_order = attributes.iter().all(CopyAttributes::reads_in_order);
    Work::Batch {
        from: regions(if reads_in_order { from } else { &[] }),
        to: regions(to),
    }
}

fn node_change(name: &Name, a: &mut Arguments) -> Option<NodeChange> {
    let work = match name.base {
        "cuGraphNodeSetEnabled" => return Some(NodeChange::Enable(a.next::<u32>() != 0)),
        "cuGraphExecKernelNodeSetParams" if name.version > 1 => {
            return a.pointee().map(NodeChange::Kernel);
        }
        "cuGraphExecMemcpyNodeSetParams" => a.pointee::<Copy3d>()?.work(Form::Async),
        "cuGraphExecMemsetNodeSetParams" => a.pointee::<Memset>()?.work(Form::Async),
        "cuGraphExecEventRecordNodeSetEvent" => Work::Record(a.next()),
        "cuGraphExecEventWaitNodeSetEvent" => Work::WaitEvent(a.next()),
        "cuGraphExecNodeSetParams" => {
            let fields = Arguments::array(a.next::<*const [u64; 32]>(), 1).first()?;
            // SAFETY: `CUgraphNodeParams` is a type, three reserved words and a union of these.
            let mut a = unsafe { Arguments::new(fields.as_ptr().cast()) };
            match a.next::<[u32; 4]>()[0] {
                node::KERNEL => return Some(NodeChange::Kernel(a.next())),
                node::COPY => a.skip::<[u64; 2]>().next::<Copy3d>().work(Form::Async),
                node::MEMSET => a.next::<Memset>().work(Form::Async),
                node::RECORD_EVENT => Work::Record(a.next()),
                node::WAIT_EVENT => Work::WaitEvent(a.next()),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(NodeChange::Work(work))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stream and the work of a call whose fields take a word each.
    fn submitted(symbol: &str, fields: &[u64]) -> String {
        // SAFETY: each caller gives all fields of its function, with valid pointers.
        let mut arguments = unsafe { Arguments::new(fields.as_ptr().cast()) };
        match Call::read(symbol, &mut arguments) {
            Some(Call::Submit(stream, Command::Work(work) | Command::PeerCopy(work))) => {
                let work = serde_json::to_string(&work).unwrap();
                format!("{} {}", stream.0, work.replace('"', ""))
            }
            Some(Call::Unsupported) => "unsupported".into(),
            _ => "other".into(),
        }
    }

    #[test]
    fn copies_and_memsets_are_read_with_their_streams() {
        let plain = "{copy:{from:{start:200,width:8},to:{start:100,width:8},form:plain}}";
        let queued = plain.replace("plain", "async");
        let address = |array: &[u64]| array.as_ptr().addr() as u64;
        let two_d = [4, 1, 2, 0, 1000, 0, 64, 0, 0, 1, 5000, 0, 0, 8, 8, 3];
        let (to, from, sizes, in_order) = ([100, 300], [200, 400], [8, 4], [1, 0, 0]);
        let batch = [&to[..], &from, &sizes].map(address);
        let batch = [&batch[..], &[2, address(&in_order), 0, 1, 77]].concat();
        for (symbol, fields, wanted) in [
            ("cuMemcpy", &[100, 200, 8][..], &*format!("1 {plain}")),
            (
                "cuMemcpyHtoD_v2_ptds",
                &[100, 200, 8],
                &format!("2 {plain}"),
            ),
            (
                "cuMemcpyAsync_ptsz",
                &[100, 200, 8, 1],
                &format!("1 {queued}"),
            ),
            (
                "cuMemcpyPeerAsync",
                &[100, 9, 200, 9, 8, 77],
                &format!("77 {queued}"),
            ),
            ("cuMemcpyHtoD", &[100, 200, 8], "unsupported"),
            ("cuMemcpyOfTheFuture_v2", &[], "unsupported"),
            (
                "cuMemsetD2D16Async",
                &[100, 64, 0, 3, 2, 77],
                "77 {fill:{to:{start:100,width:6,steps:[[2,64]]},form:async}}",
            ),
            (
                "cuMemsetD32_v2",
                &[100, 0, 3],
                "1 {fill:{to:{start:100,width:12},form:plain}}",
            ),
            (
                "cuMemcpy2DAsync_v2",
                &[address(&two_d), 0],
                "1 {copy:{from:{start:1068,width:8,steps:[[3,64]]},to:{start:5000,width:24},\
                 form:async}}",
            ),
            (
                "cuMemcpyBatchAsync_v2",
                &batch,
                "77 {batch:{from:[{start:200,width:8},{start:400,width:4}],\
                 to:[{start:100,width:8},{start:300,width:4}]}}",
            ),
        ] {
            assert_eq!(submitted(symbol, fields), wanted, "{symbol}");
        }
    }
}
