// The built-in kernel. `shape` holds the output's start and length, then the input's.

static void mix_bytes(global uchar *output, global const uchar *input, ulong4 shape, uint salt) {
    for (ulong i = get_global_id(0); i < shape.y; i += get_global_size(0)) {
        uint addend = shape.w == 0 ? 0 : input[shape.z + i % shape.w];
        output[shape.x + i] = (uchar)(3 * output[shape.x + i] + addend + salt + i);
    }
}

kernel void inflight_mix(global uchar *output, global const uchar *input, ulong4 shape, uint salt) {
    mix_bytes(output, input, shape, salt);
}

#ifdef HOLDS
// OpenCL C 3.0 makes the widest scope optional, even where the device shares atomics with the host.
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_atomic_scope_all_devices)
#define SCOPE memory_scope_all_svm_devices
#else
#define SCOPE memory_scope_device
#endif
#define LOAD(word) atomic_load_explicit(word, memory_order_acquire, SCOPE)

// Launched as one work-group. `limits` holds the gate's target and the patience in ticks.
kernel void inflight_mix_held(global uchar *output, global const uchar *input, ulong4 shape,
                              uint salt, uint2 limits, volatile global atomic_uint *gate,
                              volatile global atomic_uint *ticks,
                              volatile global atomic_uint *departures) {
    if (get_local_id(0) == 0) {
        uint began = LOAD(ticks);
        while (as_int(LOAD(gate) - limits.x) < 0 && LOAD(ticks) - began < limits.y) {
        }
        atomic_fetch_add_explicit(departures, 1u, memory_order_release, SCOPE);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    mix_bytes(output, input, shape, salt);
}
#endif
