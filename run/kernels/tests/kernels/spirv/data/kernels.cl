// kernels.spv comes from DPC++ 2025.3's tools, run in this folder:
//   clang -cc1 -triple spir64 -cl-std=CL2.0 -finclude-default-header -O2 -debug-info-kind=line-tables-only \
//     -fdebug-compilation-dir=/src -emit-llvm-bc kernels.cl -o kernels.bc
//   llvm-spirv kernels.bc -o kernels.spv

typedef struct { char tag; int step; } Options;
int __attribute__((overloadable)) __spirv_SpecConstant(int id, int fallback);
int elsewhere(int);
global int launches = 40;

kernel __attribute__((reqd_work_group_size(4, 2, 1), intel_reqd_sub_group_size(8)))
void reverse(global int *out, char first, local int *cache, Options options, float3 scale) {
  size_t own = get_local_linear_id();
  cache[own] = first + options.step * get_global_id(0) + scale.z * get_global_id(1);
  barrier(CLK_LOCAL_MEM_FENCE);
  out[8 * get_group_id(0) + own] = cache[7 - own] + __spirv_SpecConstant(3, 1000);
}

kernel void publish(global int *out) {
  out[0] = atomic_inc(&launches);
  printf("%s %d %.1f\n", "launch", out[0], 0.5f);
  atomic_store_explicit((global atomic_int *)out + 1, 1, memory_order_release, memory_scope_all_svm_devices);
  ((volatile global int *)out)[2] = sub_group_reduce_add(3);
}

kernel void samples(global float4 *out, read_only image1d_t image) { *out = read_imagef(image, 0); }
kernel void imports(global int *out) { *out = elsewhere(1); }
int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
kernel void recurses(global int *out) { *out = fibonacci(*out); }
