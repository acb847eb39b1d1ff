// Inflight's own kernels, which run before and after the program's.
#include "table.cuh"

struct Run {
    uint64_t start;
    uint32_t size;
    uint16_t slot, kind;
};

// Moves the entries of `count` slots out of the table, as runs of bytes. An entry whose runs do not
// fit in `room` stays for the next call, and leaves empty runs. Launch a thread for each entry.
extern "C" __global__ void collect(Table *table, uint32_t first, uint32_t count, Run *runs, uint32_t room) {
    uint32_t entry = blockIdx.x * blockDim.x + threadIdx.x;
    uint64_t key = table->keys[entry];
    uint16_t slot = key >> 48, kind = key >> 45 & 7;
    if (key == 0 || (uint16_t)(slot - first) >= count) return;
    unsigned long long *bits = table->bits[entry];

    uint32_t needed = 0;
    for (uint64_t word = 0, carry = 0; word < WORDS; carry = bits[word++] >> 63)
        needed += __popcll(bits[word] & ~(bits[word] << 1 | carry));
    uint32_t at = atomicAdd(&table->collected, needed);
    if (at + needed > room) {
        for (; at < room; at++) runs[at] = Run{};
        return;
    }

    uint32_t shift = (key >> 42 & 7) - 1, start = 0;
    uint64_t base = key << 22 >> 22 << BIT_SHIFT, carry = 0;
    for (uint32_t word = 0; word <= WORDS; word++) {
        uint64_t set = word < WORDS ? bits[word] : 0;
        for (uint64_t edges = set ^ (set << 1 | carry); edges; edges &= edges - 1) {
            uint32_t bit = __ffsll(edges) - 1, unit = word * 64 + bit;
            if (set >> bit & 1) start = unit;
            else runs[at++] = Run{(base + start) << shift, (unit - start) << shift, slot, kind};
        }
        carry = set >> 63;
        if (set) bits[word] = 0;
    }
    // A launch that is still running may take the entry as soon as it is free.
    __threadfence();
    table->keys[entry] = 0;
}

// Rows of `width` bytes. The address and the strides are multiples of 16.
struct Tensor {
    uint64_t address, width, extent[4], stride[4];
};

// With null `data`, copies a tensor to `saved`. Otherwise records as writes the pieces that differ
// from that copy. A piece is 16 bytes, the least that a store through a tensor map writes.
extern "C" __global__ void compare(Tensor tensor, uint4 *saved, uint64_t pieces, uint64_t data) {
    uint64_t per_row = (tensor.width + 15) / 16;
    for (uint64_t piece = blockIdx.x * blockDim.x + threadIdx.x; piece < pieces; piece += gridDim.x * blockDim.x) {
        uint64_t offset = piece % per_row * 16, rest = piece / per_row, address = tensor.address + offset;
        for (int d = 0; d < 4; d++) address += rest % tensor.extent[d] * tensor.stride[d], rest /= tensor.extent[d];
        uint32_t size = min(tensor.width - offset, (uint64_t)16);
        uint4 now = {};
        if (size == 16) now = *(const uint4 *)address;
        else memcpy(&now, (const void *)address, size);
        if (!data) {
            saved[piece] = now;
        } else if (uint4 old = saved[piece]; (old.x ^ now.x) | (old.y ^ now.y) | (old.z ^ now.z) | (old.w ^ now.w)) {
            Launch(data).mark_bytes(WRITE, address, size);
        }
    }
}
