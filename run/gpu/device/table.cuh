// The table in which launches record the bytes that they access. src/device/recorder.rs mirrors it.
//
// It is a hash table of bitmaps. A bit stands for one aligned access, so a key holds the size of
// the access as well as its kind, its launch and the upper bits of its address. That is byte-exact,
// and a warp whose threads access neighbours sets its 32 bits with one atomic operation.
#pragma once
#include <stdint.h>

constexpr uint32_t ENTRY_SHIFT = 18, ENTRIES = 1u << ENTRY_SHIFT;
constexpr uint32_t BIT_SHIFT = 12, WORDS = (1u << BIT_SHIFT) / 64;
constexpr uint32_t SLOTS = 1u << 16, PROBES = 64;
// The callback data of a launch that records nothing.
constexpr uint64_t NOT_MEASURED = 2;

enum Kind : uint32_t { READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, ATOMIC_UPDATE };

// What a launch says of itself. Each is a byte of host memory, so that it needs no atomic there.
struct Notes {
    uint8_t polls, overflowed, unknown_tensor, unused;
};

struct Table {
    Notes *notes;  // One for each slot.
    uint32_t knows_tensor_maps, collected;
    unsigned long long keys[ENTRIES];
    unsigned long long bits[ENTRIES][WORDS];
};

// A launch's callback data: the table's address, with the launch's slot in the upper 16 bits.
// The nodes of a graph share their data. There its lowest bit is set, and each adds its grid id.
struct Launch {
    Table *table;
    uint32_t slot;

    __device__ explicit Launch(uint64_t data) : table((Table *)(data & 0xfffffffffffe)), slot(data >> 48) {
        if (data & 1) {
            uint64_t grid;
            asm volatile("mov.u64 %0, %%gridid;" : "=l"(grid));
            slot = (slot + grid) % SLOTS;
        }
    }

    __device__ volatile Notes &notes() const { return table->notes[slot]; }

    // The word with the bit of access number `unit`, of 1 << `shift` bytes. Null if there is no room.
    __device__ __forceinline__ unsigned long long *word(Kind kind, uint32_t shift, uint64_t unit) const {
        uint64_t key = (uint64_t)slot << 48 | (uint64_t)kind << 45 | (uint64_t)(shift + 1) << 42 | unit >> BIT_SHIFT;
        uint32_t first = key * 0x9e3779b97f4a7c15ull >> (64 - ENTRY_SHIFT);
#pragma unroll 1
        for (uint32_t probe = 0; probe < PROBES; probe++) {
            uint32_t entry = (first + probe) % ENTRIES;
            uint64_t found = __ldcg(&table->keys[entry]);
            if (found == 0 && (found = atomicCAS(&table->keys[entry], 0, key)) == 0) {
                found = key;
                if (kind == ATOMIC_READ || kind == ATOMIC_UPDATE) notes().polls = 1;
            }
            if (found == key) return &table->bits[entry][unit / 64 % WORDS];
        }
        notes().overflowed = 1;
        return nullptr;
    }

    // Records `count` neighbouring accesses of 1 << `shift` bytes.
    __device__ __forceinline__ void mark(Kind kind, uint32_t shift, uint64_t address, uint32_t count) const {
#pragma unroll 1
        for (uint64_t unit = address >> shift; count > 0;) {
            uint32_t taken = min(count, 64 - (uint32_t)(unit % 64));
            uint64_t mask = ~0ull >> (64 - taken) << unit % 64;
            unsigned long long *bits = word(kind, shift, unit);
            if (bits && (__ldcg(bits) & mask) != mask) atomicOr(bits, mask);
            unit += taken, count -= taken;
        }
    }

    __device__ __forceinline__ void mark_bytes(Kind kind, uint64_t address, uint32_t size) const {
        uint32_t shift = __ffs((uint32_t)address | size | 16) - 1;
        mark(kind, shift, address, size >> shift);
    }

    __device__ __forceinline__ bool has_read(uint64_t address) const {
        unsigned long long *bits = word(READ, 4, address >> 4);
        return bits && __ldcg(bits) >> (address >> 4) % 64 & 1;
    }
};
