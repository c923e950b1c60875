// On 32-bit words, SPU's wheel stores AVX2 vectors in blocks that malloc aligns to only 16 bytes, and crashes.
// Preloading this aligns them. Other allocators align them too, but then the wheel corrupts their heap.

#include <cstddef>

extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) { return size < 1024 ? __libc_malloc(size) : __libc_memalign(32, size); }
}
