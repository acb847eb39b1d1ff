//! The traces are those that `tests/gpu/check.py` saved of `bugs.py` and `bugs.cu` on an H100.

use inflight_gpu::{Reported, trace};
use inflight_model::Rule;
use std::{fs::File, io::BufReader};

/// Each program, with part of the name of each side of its first finding.
const BUGS: [(&str, &str, &str); 40] = [
    ("b1", "MulFunctor", "cuMemcpyDtoHAsync"),
    ("b2", "MulFunctor", "CUDAFunctor_add"),
    ("b3", "OnSelf_add", "double"),
    ("b4", "MulFunctor", "cuMemcpyHtoDAsync"),
    ("b5", "cuMemcpyDtoHAsync", "FillFunctor"),
    ("b6", "fill", "fill"),
    ("b7", "add", "cuMemcpyAsync"),
    ("b8", "MulFunctor", "FillFunctor"),
    ("b9", "fill", "fill"),
    ("b10", "fill", "cuMemFreeAsync"),
    ("b11", "cuMemcpyDtoHAsync", "the host"),
    ("b12", "cuMemcpyDtoHAsync", "the host"),
    ("b13", "cuMemcpyAsync", "the host"),
    ("b14", "cuMemcpyHtoDAsync", "the host"),
    ("b15", "MulFunctor", "exp_kernel"),
    ("b16", "cuMemcpy", "add"),
    ("b17", "MulFunctor", "cuMemcpyDtoHAsync"),
    ("b18", "MulFunctor", "CUDAFunctor_add"),
    ("batched", "cuMemcpyBatchAsync", "fill"),
    ("callback", "fill", "add"),
    ("constant", "cuMemcpyAsync", "scaled"),
    ("device_variable", "fill_variable", "read_variable"),
    ("flag_to_host", "fill", "add"),
    ("graph_branches", "OnSelf_add", "CUDAFunctor_add"),
    ("graph_host_node", "cuMemcpyAsync", "add"),
    ("graph_update", "fill", "fill"),
    ("kernel_flag", "consume", "publish"),
    ("managed", "fill", "the host"),
    ("mapped", "fill", "add"),
    ("per_thread", "fill", "add"),
    ("pitched", "cuMemsetD2D8Async", "cuMemcpy2DAsync"),
    ("producer_thread", "OnSelf_add", "CUDAFunctor_add"),
    ("product_input", "nvjet", "FillFunctor"),
    ("product_output", "nvjet", "reduce_kernel"),
    ("registered", "cuMemcpyAsync", "the host"),
    ("shared_counter", "count_and_fill", "count_and_fill"),
    ("stored_pointer", "fill_through", "fill"),
    ("stream_ordered", "fill", "cuMemFreeAsync"),
    ("views", "OnSelf_add", "OnSelf_add"),
    ("wait_value", "add", "fill"),
];

fn replay(name: &str, form: &str) -> Vec<Reported> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/traces");
    let file = File::open(format!("{folder}/{name}.{form}.jsonl")).unwrap();
    let mut analysis = crate::analysis();
    for entry in trace::read(BufReader::new(file)).unwrap() {
        if let trace::Step::HostAccess(bytes, ..) = &entry.1 {
            let watched = analysis.watched();
            assert!(watched.iter().any(|it| it.contains(&bytes.start)), "{name}");
        }
        analysis.apply(entry);
    }
    // Each program waits for the device last, and may then use its memory.
    assert_eq!(analysis.watched(), [], "{name}");
    analysis.end();
    analysis.reported().to_vec()
}

#[test]
fn each_bug_is_found_and_no_fixed_program_has_a_finding() {
    for (name, first, second) in BUGS {
        let found = replay(name, "bug");
        let rule = if second == "cuMemFreeAsync" {
            Rule::UseAfterFree
        } else {
            Rule::Race
        };
        let is_it = |it: &Reported| {
            it.rule == rule && it.sides[0].contains(first) && it.sides[1].contains(second)
        };
        assert!(found.first().is_some_and(is_it), "{name}: {found:?}");
        assert_eq!(replay(name, "fixed"), [], "{name}");
    }
}

#[test]
fn a_trace_of_another_version_is_refused() {
    let error = trace::read(&b"{\"gpu-trace\":2}\n"[..]).unwrap_err();
    assert!(error.to_string().contains("gpu-trace"));
}
