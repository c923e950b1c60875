// Memory for residues. Ciphertexts are made of rows that all have one size, so their pool cannot fragment.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace veil {

/** Kernels read up to a vector past the residues that they use. */
constexpr size_t kOverreadResidues = 16;

/**
 * Uninitialised residues, aligned to 64 bytes. A large buffer lies on huge pages and goes back to the system.
 */
class Buffer {
 public:
  explicit Buffer(size_t residues);
  uint32_t* data() const { return memory_.get(); }

 private:
  struct Free {
    size_t mappedBytes;
    void operator()(uint32_t* memory) const;
  };
  std::unique_ptr<uint32_t, Free> memory_{nullptr, Free{0}};
};

/**
 * How far apart rows are kept: a power of two would put the same position of each in one set of the cache.
 */
constexpr size_t rowStride(size_t degree) { return degree + 272; }

class RowPool;

/** A counted reference to a pooled row. */
class Row {
 public:
  Row(const Row& other) : slot_(other.slot_) { slot_->references++; }
  Row& operator=(Row other) {
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~Row();
  uint32_t* data() const { return slot_->residues; }

 private:
  friend RowPool;
  struct Slab;
  struct Slot {
    uint32_t* residues;
    Slab* slab;
    std::atomic<size_t> references;
  };
  struct Slab {
    RowPool* pool;
    Buffer memory;
    std::vector<Slot> slots;
    size_t taken;
  };

  explicit Row(Slot* slot) : slot_(slot) { slot_->references++; }
  Slot* slot_;
};

/** Hands out the most recently used row first, as it is likeliest to be cached. It must outlive its rows. */
class RowPool {
 public:
  /** More than a prediction's temporaries, so that a warm evaluator asks the system for nothing. */
  static constexpr size_t kMaxIdleBytes = size_t{256} << 20;

  explicit RowPool(size_t degree, size_t maxIdleBytes = kMaxIdleBytes);
  RowPool(const RowPool&) = delete;

  std::vector<Row> take(size_t count);
  /** Gives back to the system every slab that has no row in use. */
  void trim() noexcept;
  size_t idleRows() const { return idle_.size(); }

 private:
  friend Row;
  void grow();
  void giveBack(Row::Slot* slot) noexcept;

  size_t degree_, maxIdleRows_;
  std::mutex mutex_;
  std::list<Row::Slab> slabs_;
  std::vector<Row::Slot*> idle_;
};

inline Row::~Row() {
  if (--slot_->references == 0) slot_->slab->pool->giveBack(slot_);
}

}  // namespace veil
