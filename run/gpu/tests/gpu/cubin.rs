use inflight_gpu::{Cubin, trace::Fence};

#[test]
fn a_kernel_reads_the_constants_that_it_uses_on_each_generation() {
    for sm in [75, 90, 120] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/data");
        let bytes = std::fs::read(format!("{folder}/constants.sm_{sm}.cubin")).unwrap();
        let cubin = Cubin::read(&bytes).unwrap();
        assert_eq!(cubin.variables, ["scale", "bias", "table", "counter"]);
        for (kernel, reads, fence) in [
            ("uses_scale", &[0][..], Fence::None),
            ("uses_bias_and_table", &[1, 2], Fence::None),
            ("publishes", &[], Fence::Device),
            ("tells_block", &[], Fence::None),
            ("tells_host", &[], Fence::System),
        ] {
            let mut code = cubin.kernels[kernel].clone();
            code.reads.sort();
            let found = (&code.reads[..], code.may_read.len(), code.fence);
            assert_eq!(found, (reads, 0, fence), "{kernel} for sm_{sm}");
        }
        assert!(Cubin::read(&bytes[..100]).is_none());
    }
}
