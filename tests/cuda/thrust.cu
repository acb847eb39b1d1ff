// Thrust's sort, reduce and scan, against the standard library's.
#include <algorithm>
#include <cassert>
#include <numeric>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

int main() {
    std::vector<int> wanted(20000), got(wanted.size());
    for (unsigned i = 0; i < wanted.size(); i++)
        wanted[i] = i * 2654435761u >> 20;
    thrust::device_vector<int> x = wanted;
    assert(thrust::reduce(x.begin(), x.end()) == std::accumulate(wanted.begin(), wanted.end(), 0));
    thrust::sort(x.begin(), x.end());
    thrust::inclusive_scan(x.begin(), x.end(), x.begin());
    thrust::copy(x.begin(), x.end(), got.begin());
    std::sort(wanted.begin(), wanted.end());
    std::partial_sum(wanted.begin(), wanted.end(), wanted.begin());
    assert(got == wanted);
    puts("passed");
}
