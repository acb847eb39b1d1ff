//! Flags, graphs, managed and virtual memory, and two devices: each fault, and its correct twin.

use crate::{build, run};
use std::{path::PathBuf, sync::LazyLock};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build("api.c"));

fn passes(name: &str) {
    run("", &PROGRAM, name).expect(0, "0 violations, 0 non-portable");
}

macro_rules! twins {
    ($($name:ident: $rule:literal, $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let ran = run("", &PROGRAM, stringify!($name));
            let mut findings = ran.expect(1, $text).findings();
            findings.dedup();
            assert_eq!(findings, [concat!("violation ", $rule)], "{}", ran.stderr);
            passes(concat!(stringify!($name), "_fixed"));
        }
    )*};
}

twins! {
    a_plain_memset_needs_sync_memops: "race", "cuMemsetD32 on the legacy stream writes";
    a_plain_copy_needs_sync_memops_on_its_memory: "race", "cuMemcpyDtoD on the legacy stream reads";
    a_value_is_written_with_no_barrier: "race", "kernel `add` on stream 1 writes";
    a_librarys_module_is_unloaded: "expectation", "error 800";
    two_nodes_have_no_edge: "race", "kernel `add` on a graph on stream 1 writes";
    a_graph_is_launched_beside_its_input: "race", "kernel `add` on a graph on stream 2 reads";
    a_graph_outlives_its_buffer: "use-after-free", "cuMemFree frees";
    the_host_reads_managed_memory_early: "race", "of a managed allocation of 1024 bytes, and the host reads";
    columns_overlap: "race", "bytes 32..36 of a device allocation";
    a_kernel_needs_peer_access: "out-of-bounds", "peer access to it is not enabled";
    devices_need_an_event: "race", "on stream 4 of device 1 reads";
    two_mappings_are_one_memory: "race", "bytes 0..1024 of a device allocation of 2097152 bytes";
    memory_is_unmapped_under_a_kernel: "use-after-free", "cuMemUnmap frees";
}

#[test]
fn a_plain_copy_between_devices_orders_both() {
    passes("a_plain_copy_between_devices_orders_both");
}

#[test]
fn a_broken_fat_binary_is_an_invalid_image() {
    passes("a_broken_fat_binary_is_an_invalid_image");
}

#[test]
fn an_expected_error_of_a_capture_is_no_finding() {
    passes("an_expected_error_of_a_capture_is_no_finding");
}
