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

}  // namespace

void checkPools() {
  checkRowPoolShrinks();
  for (const size_t threads : {1u, 2u, 5u}) checkEachTaskRunsOnce(threads);
}

}  // namespace veil::test
