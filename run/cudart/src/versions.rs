//! The functions whose parameters differ between CUDA 12 and 13 under one name.

/// Exports what is particular to `libcudart.so.12`.
#[macro_export]
macro_rules! cuda_12 {
    () => {
        use std::ffi::c_int;
        use $crate::{entry::*, graph::{Node, add_node}};

        $crate::forward! {
            Driver [cudaGetDriverEntryPoint] (name: Pointer, out: Pointer, flags: u64, status: Pointer)
                => cuGetProcAddress_v2(name: Pointer, out: Pointer, version: c_int = 12_090, flags: u64, status: Pointer);
            Context [cudaMemcpyBatchAsync, cudaMemcpyBatchAsync_ptsz]
                (to: Pointer, from: Pointer, sizes: Pointer, count: usize, a: Pointer, b: Pointer, c: usize, _failed: Pointer, stream: Pointer)
                => cuMemcpyBatchAsync_v2(to: Pointer, from: Pointer, sizes: Pointer, count: usize, a: Pointer, b: Pointer, c: usize, stream: Pointer);
            Context [cudaGraphAddDependencies] (graph: Pointer, from: Pointer, to: Pointer, count: usize)
                => cuGraphAddDependencies;
            Context [cudaGraphAddDependencies_v2]
                (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: usize) => cuGraphAddDependencies_v2;
            Context [cudaGraphRemoveDependencies] (graph: Pointer, from: Pointer, to: Pointer, count: usize)
                => cuGraphRemoveDependencies;
            Context [cudaGraphRemoveDependencies_v2]
                (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: usize) => cuGraphRemoveDependencies_v2;
            Context [cudaGraphGetEdges] (graph: Pointer, from: Pointer, to: Pointer, count: Pointer)
                => cuGraphGetEdges;
            Context [cudaGraphGetEdges_v2] (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: Pointer)
                => cuGraphGetEdges_v2;
            Context [cudaGraphNodeGetDependencies] (node: Pointer, nodes: Pointer, count: Pointer)
                => cuGraphNodeGetDependencies;
            Context [cudaGraphNodeGetDependencies_v2] (node: Pointer, nodes: Pointer, edges: Pointer, count: Pointer)
                => cuGraphNodeGetDependencies_v2;
            Context [cudaGraphNodeGetDependentNodes] (node: Pointer, nodes: Pointer, count: Pointer)
                => cuGraphNodeGetDependentNodes;
            Context [cudaGraphNodeGetDependentNodes_v2] (node: Pointer, nodes: Pointer, edges: Pointer, count: Pointer)
                => cuGraphNodeGetDependentNodes_v2;
            Context [cudaMemAdvise] (start: Pointer, len: usize, advice: u32, device: c_int) => cuMemAdvise;
            Context [cudaMemPrefetchAsync, cudaMemPrefetchAsync_ptsz]
                (start: Pointer, len: usize, device: c_int, stream: Pointer) => cuMemPrefetchAsync;
            Context [cudaStreamUpdateCaptureDependencies, cudaStreamUpdateCaptureDependencies_ptsz]
                (stream: Pointer, nodes: Pointer, count: usize, flags: u32) => cuStreamUpdateCaptureDependencies;
        }
        $crate::entries! {
            Nothing [cudaRuntimeGetVersion] (out: Out<c_int>) {
                put(out, 12_090)?;
            }
            Context [cudaGraphAddNode] (out: Pointer, graph: Pointer, after: Pointer, count: usize, given: Option<&mut Node>) {
                add_node(out, graph, after, 0, count, given)?;
            }
            Context [cudaGraphAddNode_v2]
            (out: Pointer, graph: Pointer, after: Pointer, edges: Pointer, count: usize, given: Option<&mut Node>) {
                add_node(out, graph, after, edges, count, given)?;
            }
        }
    };
}

/// Exports what is particular to `libcudart.so.13`.
#[macro_export]
macro_rules! cuda_13 {
    () => {
        use std::ffi::c_int;
        use $crate::{entry::*, graph::{Node, add_node}};

        $crate::forward! {
            Driver [cudaGetDriverEntryPoint] (name: Pointer, out: Pointer, flags: u64, status: Pointer)
                => cuGetProcAddress_v2(name: Pointer, out: Pointer, version: c_int = 13_000, flags: u64, status: Pointer);
            Context [cudaMemcpyBatchAsync, cudaMemcpyBatchAsync_ptsz]
                (to: Pointer, from: Pointer, sizes: Pointer, count: usize, a: Pointer, b: Pointer, c: usize, stream: Pointer)
                => cuMemcpyBatchAsync_v2;
            Context [cudaGraphAddDependencies]
                (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: usize) => cuGraphAddDependencies_v2;
            Context [cudaGraphRemoveDependencies]
                (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: usize) => cuGraphRemoveDependencies_v2;
            Context [cudaGraphGetEdges] (graph: Pointer, from: Pointer, to: Pointer, edges: Pointer, count: Pointer)
                => cuGraphGetEdges_v2;
            Context [cudaGraphNodeGetDependencies] (node: Pointer, nodes: Pointer, edges: Pointer, count: Pointer)
                => cuGraphNodeGetDependencies_v2;
            Context [cudaGraphNodeGetDependentNodes] (node: Pointer, nodes: Pointer, edges: Pointer, count: Pointer)
                => cuGraphNodeGetDependentNodes_v2;
            Context [cudaMemAdvise] (start: Pointer, len: usize, advice: u32, location: Location) => cuMemAdvise_v2;
            Context [cudaMemPrefetchAsync, cudaMemPrefetchAsync_ptsz]
                (start: Pointer, len: usize, to: Location, flags: u32, stream: Pointer) => cuMemPrefetchAsync_v2;
            Context [cudaStreamUpdateCaptureDependencies, cudaStreamUpdateCaptureDependencies_ptsz]
                (stream: Pointer, nodes: Pointer, edges: Pointer, count: usize, flags: u32)
                => cuStreamUpdateCaptureDependencies_v2;
            Context [cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_ptsz]
                (stream: Pointer, status: Pointer, id: Pointer, graph: Pointer, tail: Pointer, edges: Pointer, count: Pointer)
                => cuStreamGetCaptureInfo_v3;
        }
        $crate::entries! {
            Nothing [cudaRuntimeGetVersion] (out: Out<c_int>) {
                put(out, 13_000)?;
            }
            Context [cudaGraphAddNode]
            (out: Pointer, graph: Pointer, after: Pointer, edges: Pointer, count: usize, given: Option<&mut Node>) {
                add_node(out, graph, after, edges, count, given)?;
            }
        }
    };
}
