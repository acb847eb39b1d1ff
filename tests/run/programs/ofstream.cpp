// Saves one half of a pinned buffer, which the argument names, while the second is downloaded.
#include <cstdint>
#include <fstream>
#include <string>

extern "C" {
int cuInit(unsigned);
int cuCtxCreate_v2(void **, unsigned, int);
int cuMemAlloc_v2(uint64_t *, size_t);
int cuMemHostAlloc(char **, size_t, unsigned);
int cuMemcpyDtoHAsync_v2(void *, uint64_t, size_t, void *);
int cuCtxSynchronize();
}

int main(int, char **arguments) {
    const size_t half = 10000;
    void *context;
    uint64_t device;
    char *pinned;
    if (cuInit(0) || cuCtxCreate_v2(&context, 0, 0) || cuMemAlloc_v2(&device, half) ||
        cuMemHostAlloc(&pinned, 2 * half, 0) || cuMemcpyDtoHAsync_v2(pinned + half, device, half, nullptr))
        return 1;
    std::ofstream("/dev/stdout").write(pinned + std::stoi(arguments[1]) * half, half);
    return cuCtxSynchronize();
}
