#include "memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) void(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) void(0)
#endif

namespace veil {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMinSlabRows = 48;

constexpr size_t roundUp(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/** Maps whole pages, aligned to a huge one by mapping more and trimming both ends. */
void* mapHugePages(size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes;
  char* aligned = static_cast<char*>(mapped) + skipped;
  if (skipped > 0) munmap(mapped, skipped);
  munmap(aligned + bytes, kHugePageBytes - skipped);
#if defined(MADV_HUGEPAGE)
  madvise(aligned, bytes, MADV_HUGEPAGE);
#endif
  return aligned;
}

}  // namespace

Buffer::Buffer(size_t residues) {
  const size_t bytes = roundUp((residues + kOverreadResidues) * sizeof(uint32_t), 64);
  // What is left over after the last whole huge page lies on small ones, so that none is half used.
  const size_t mappedBytes = bytes < kHugePageBytes ? 0 : roundUp(bytes, size_t(getpagesize()));
  void* memory = mappedBytes > 0 ? mapHugePages(mappedBytes) : std::aligned_alloc(64, bytes);
  if (!memory) throw std::bad_alloc();
  memory_ = {static_cast<uint32_t*>(memory), Free{mappedBytes}};
}

void Buffer::Free::operator()(uint32_t* memory) const {
  if (mappedBytes == 0) return std::free(memory);
  ASAN_UNPOISON_MEMORY_REGION(memory, mappedBytes);
  munmap(memory, mappedBytes);
}

RowPool::RowPool(size_t degree, size_t maxIdleBytes)
    : degree_(degree), maxIdleRows_(maxIdleBytes / (rowStride(degree) * sizeof(uint32_t))) {}

std::vector<Row> RowPool::take(size_t count) {
  std::vector<Row> rows;
  rows.reserve(count);
  const std::lock_guard lock(mutex_);
  while (idle_.size() < count) grow();
  while (rows.size() < count) {
    Row::Slot* slot = idle_.back();
    idle_.pop_back();
    slot->slab->taken++;
    ASAN_UNPOISON_MEMORY_REGION(slot->residues, degree_ * sizeof(uint32_t));
    rows.push_back(Row(slot));
  }
  return rows;
}

void RowPool::grow() {
  const size_t stride = rowStride(degree_);
  const size_t residues =
      roundUp(kMinSlabRows * stride * sizeof(uint32_t), kHugePageBytes) / sizeof(uint32_t) -
      kOverreadResidues;
  const size_t count = residues / stride;
  // With room for every row, giving one back cannot fail.
  idle_.reserve((slabs_.size() + 1) * count);
  slabs_.push_back({this, Buffer(residues), std::vector<Row::Slot>(count), 0});
  Row::Slab& slab = slabs_.back();
  ASAN_POISON_MEMORY_REGION(slab.memory.data(), residues * sizeof(uint32_t));
  for (size_t i = count; i-- > 0;) {
    slab.slots[i].residues = slab.memory.data() + i * stride;
    slab.slots[i].slab = &slab;
    idle_.push_back(&slab.slots[i]);
  }
}

void RowPool::giveBack(Row::Slot* slot) noexcept {
  const std::lock_guard lock(mutex_);
  ASAN_POISON_MEMORY_REGION(slot->residues, degree_ * sizeof(uint32_t));
  idle_.push_back(slot);
  const Row::Slab* slab = slot->slab;
  if (--slot->slab->taken > 0 || idle_.size() <= maxIdleRows_) return;
  std::erase_if(idle_, [&](const Row::Slot* idle) { return idle->slab == slab; });
  slabs_.remove_if([&](const Row::Slab& other) { return &other == slab; });
}

void RowPool::trim() noexcept {
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_, [](const Row::Slot* idle) { return idle->slab->taken == 0; });
  slabs_.remove_if([](const Row::Slab& slab) { return slab.taken == 0; });
}

}  // namespace veil
