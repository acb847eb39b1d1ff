// The callbacks that the Sanitizer API puts in front of a kernel's accesses to global memory.
#include <sanitizer_patching.h>

#include "table.cuh"

#define CALLBACK extern "C" __device__ __noinline__ SanitizerPatchResult

static __device__ __forceinline__ bool is_measured(void *data) { return (uint64_t)data > NOT_MEASURED; }

static __device__ __forceinline__ void record(void *data, Kind kind, uint64_t address, uint32_t size) {
    // Where the whole warp accesses neighbours, its first thread records for all.
    uint32_t lane, count = 1;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    if (__activemask() == ~0u) {
        // Threads that came from different instructions may meet here.
        uint64_t run = (address - lane * size) ^ (uint64_t)(size << 3 | kind) << 52;
        if (__all_sync(~0u, run == __shfl_sync(~0u, run, 0))) count = lane == 0 ? 32 : 0;
    }
    Launch((uint64_t)data).mark_bytes(kind, address, size * count);
}

CALLBACK inflight_access(void *data, uint64_t, void *address, uint32_t size, uint32_t flags, const void *) {
    constexpr uint32_t BOTH = SANITIZER_MEMORY_DEVICE_FLAG_READ | SANITIZER_MEMORY_DEVICE_FLAG_WRITE;
    constexpr uint32_t STRONG = SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_GPU | SANITIZER_MEMORY_DEVICE_FLAG_SCOPE_SYS;
    if (!is_measured(data) || flags & SANITIZER_MEMORY_DEVICE_FLAG_PREFETCH || !(flags & BOTH)) return SANITIZER_PATCH_SUCCESS;
    Kind kind;
    if ((flags & BOTH) == BOTH) kind = ATOMIC_UPDATE;
    else if (flags & SANITIZER_MEMORY_DEVICE_FLAG_WRITE) kind = flags & STRONG ? ATOMIC_WRITE : WRITE;
    else kind = flags & STRONG ? ATOMIC_READ : READ;
    record(data, kind, (uint64_t)address, size);
    return SANITIZER_PATCH_SUCCESS;
}

CALLBACK inflight_async_copy(void *data, uint64_t, void *source, uint32_t, uint32_t size, uint32_t zeros) {
    if (is_measured(data) && source && zeros < size) record(data, READ, (uint64_t)source, size - zeros);
    return SANITIZER_PATCH_SUCCESS;
}

static __device__ __forceinline__ void record_bulk(void *data, Kind kind, uint64_t address, uint32_t blocks) {
    if (is_measured(data)) Launch((uint64_t)data).mark(kind, 4, address, blocks & 0xffff);
}

CALLBACK inflight_bulk_load(void *data, uint64_t, uint64_t source, uint32_t, uint32_t, uint32_t blocks, uint32_t) {
    record_bulk(data, READ, source, blocks);
    return SANITIZER_PATCH_SUCCESS;
}

CALLBACK inflight_bulk_store(void *data, uint64_t, uint64_t to, uint32_t, uint32_t blocks, uint32_t is_masked) {
    if (!is_masked) record_bulk(data, WRITE, to, blocks);
    return SANITIZER_PATCH_SUCCESS;
}

CALLBACK inflight_bulk_reduce(void *data, uint64_t, uint64_t to, uint32_t, uint32_t blocks) {
    record_bulk(data, ATOMIC_WRITE, to, blocks);
    return SANITIZER_PATCH_SUCCESS;
}

// Records the box that a load reads. src/program/tensor.rs describes the words of a map, and
// checks them against the driver's encoder before it sets `knows_tensor_maps`.
CALLBACK inflight_tensor_load(void *data, uint64_t, uint64_t map_address, uint32_t, uint32_t, int32_t x0, int32_t x1,
                              int32_t x2, int32_t x3, int32_t x4, uint32_t, uint32_t, uint32_t offsets, uint32_t mode) {
    if (!is_measured(data)) return SANITIZER_PATCH_SUCCESS;
    Launch launch((uint64_t)data);
    const uint32_t *map = (const uint32_t *)map_address;
    uint32_t format = map[2], rank = (format >> 4 & 7) + 1, type = format >> 7 & 15;
    if (!launch.table->knows_tensor_maps || mode > SANITIZER_LOAD_IM2COL || (format >> 11 & 3) != 0 || type >= 13) {
        launch.notes().unknown_tensor = 1;
        return SANITIZER_PATCH_SUCCESS;
    }
    uint32_t element = 0x4428442884421ull >> 4 * type & 15;
    int32_t corner[5] = {x0, x1, x2, x3, x4};
    uint64_t boxes = (uint64_t)map[14] << 8 | map[13] >> 24;
    bool is_dense = mode == SANITIZER_LOAD_TILED;
#pragma unroll
    for (int d = 0; d < 5; d++) is_dense &= (map[13] >> 3 * d & 7) == 0 || (boxes >> 8 * d & 255) == 0;
    if (!is_dense) {
        // Only the first elements are certain to be read.
        launch.notes().unknown_tensor = 1;
        boxes = (map[13] & 7) == 0 ? 16 / element - 1 : 0;
        uint32_t bits = rank == 3 ? 16 : rank == 4 ? 8 : 5;
#pragma unroll
        for (int d = 1; d < 4; d++)
            if (mode == SANITIZER_LOAD_IM2COL && d + 1 < rank) corner[d] += offsets >> bits * (d - 1) & (1 << bits) - 1;
    }

    // The box, clipped to the tensor.
    uint32_t extent[5], rows = 1;
    uint64_t stride[5], first = *(const uint64_t *)map, last;
#pragma unroll
    for (int d = 0; d < 5; d++) {
        extent[d] = 1, stride[d] = 0;
        if (d >= rank) continue;
        int64_t from = max(corner[d], 0), to = min((int64_t)corner[d] + (int64_t)(boxes >> 8 * d & 255), (int64_t)map[8 + d]);
        if (to < from) return SANITIZER_PATCH_SUCCESS;
        extent[d] = to - from + 1;
        stride[d] = d == 0 ? element : ((uint64_t)(map[7] >> 4 * (d - 1) & 15) << 32 | map[2 + d]) << 4;
        first += from * stride[d];
        if (d > 0) rows *= extent[d];
    }
    last = first;
#pragma unroll
    for (int d = 0; d < 5; d++) last += (extent[d] - 1) * stride[d];
    // Many blocks load the same box.
    if (launch.has_read(first) && launch.has_read(last)) return SANITIZER_PATCH_SUCCESS;

    uint32_t active = __activemask(), below;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
#pragma unroll 1
    for (uint32_t row = __popc(active & below); row < rows; row += __popc(active)) {
        uint64_t address = first;
        uint32_t rest = row;
#pragma unroll
        for (int d = 1; d < 5; d++) address += rest % extent[d] * stride[d], rest /= extent[d];
        launch.mark_bytes(READ, address, extent[0] * element);
    }
    return SANITIZER_PATCH_SUCCESS;
}
