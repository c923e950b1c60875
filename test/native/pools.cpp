#include <array>
#include <chrono>

#include "support.h"

namespace veil::test {
namespace {

void checkRowPoolShrinks() {
  constexpr size_t kRowLength = 512, kIdleRows = 2000;
  RowPool pool(kRowLength, kIdleRows * rowStride(kRowLength) * sizeof(uint32_t));
  std::vector<Row> rows = pool.take(10 * kIdleRows);
  std::shuffle(rows.begin(), rows.end(), Random(1));
  const Row kept = rows[0];
  kept.data()[kRowLength - 1] = 7;
  rows.clear();
  EXPECT(pool.idleRows() > 0 && pool.idleRows() <= kIdleRows);
  for (const Row& row : pool.take(10 * kIdleRows)) row.data()[kRowLength - 1] = 0;
  EXPECT(kept.data()[kRowLength - 1] == 7);
}

void checkEachTaskRunsOnce(size_t threads) {
  ThreadPool pool(threads);
  for (size_t round = 0; round < 2000; round++) {
    std::vector<int> runs(round % 9);
    std::vector<size_t> byThread(threads);
    // Now and then a pause outlasts the spinning, so that both sides also sleep.
    const auto pauseOn = [&](size_t phase) {
      if (round % 50 == phase) std::this_thread::sleep_for(std::chrono::microseconds(300));
    };
    pauseOn(0);
    pool.forEach(runs.size(), [&](size_t index, size_t thread) {
      pauseOn(1);
      runs[index]++;
      byThread[thread]++;
    });
    for (const int count : runs) EXPECT(count == 1);
  }
}

/** A random graph of operations, each with a loop, in which one operation fails. */
void checkOperandsComeFirst(size_t threads) {
  constexpr size_t kOperations = 3000, kFailing = 2900;
  ThreadPool pool(threads);
  Random random(threads);
  std::vector<ThreadPool::Pending> operations;
  std::vector<std::array<uint64_t, 3>> values(kOperations, {1, 1, 1});
  std::vector<uint64_t> expected(kOperations, 1);
  std::vector<bool> fails(kOperations);
  for (operations.emplace_back(); operations.size() < kOperations;) {
    const size_t at = operations.size(), left = random() % at,
                 right = at - 1 - random() % std::min<size_t>(at, 4);
    expected[at] = 3 * expected[left] + expected[right];
    fails[at] = at == kFailing || fails[left] || fails[right];
    operations.push_back(pool.submit({operations[left], operations[right]}, 20, [&, at, left, right] {
      if (at == kFailing) throw std::bad_alloc();
      pool.forEach(3, [&](size_t i, size_t) { values[at][i] = 3 * values[left][2 - i] + values[right][i]; });
    }));
    if (at % 400 != 0 && at < kFailing) continue;
    try {
      pool.wait(operations[at]);
      EXPECT(!fails[at] && values[at][0] == expected[at] && values[at][2] == expected[at]);
    } catch (const std::bad_alloc&) {
      EXPECT(fails[at]);
    }
  }
  pool.finish();
  for (size_t at = 0; at < kOperations; at++) EXPECT(fails[at] || values[at][1] == expected[at]);
}

}  // namespace

void checkPools() {
  checkRowPoolShrinks();
  for (const size_t threads : {1u, 2u, 5u}) {
    checkEachTaskRunsOnce(threads);
    checkOperandsComeFirst(threads);
  }
}

}  // namespace veil::test
