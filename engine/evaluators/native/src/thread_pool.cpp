#include "thread_pool.h"

#include <chrono>

namespace veil {
namespace {

/** About what waking a thread costs. Longer would take time from whatever shares the core. */
constexpr std::chrono::microseconds kSpinTime{100};

}  // namespace

template <class Condition>
void ThreadPool::Signal::await(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    if (holds()) return;
  }
  std::unique_lock lock(mutex_);
  sleepers_++;
  changed_.wait(lock, holds);
  sleepers_--;
}

void ThreadPool::Signal::notify() {
  if (sleepers_ == 0) return;
  // A sleeper holds the lock from its last look at the condition until it waits.
  mutex_.lock();
  mutex_.unlock();
  changed_.notify_all();
}

void ThreadPool::drain(const Loop& loop, size_t thread) {
  const size_t threads = lanes_.size();
  for (size_t turn = 0; turn < threads; turn++) {
    const size_t lane = (thread + turn) % threads, primes = (loop.primes + threads - 1 - lane) / threads;
    for (size_t task; (task = lanes_[lane].taken++) < primes * loop.parts;) {
      loop.call(loop.task, task % loop.parts, lane + (primes - 1 - task / loop.parts) * threads, thread);
    }
  }
}

ThreadPool::ThreadPool(size_t threads) : lanes_(threads) {
  try {
    for (size_t thread = 1; thread < threads; thread++)
      workers_.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::run(const Loop& loop) {
  for (Lane& lane : lanes_) lane.taken = 0;
  if (workers_.empty() || loop.parts * loop.primes < 2) return drain(loop, 0);
  loop_ = &loop;
  loopsStarted_++;
  started_.notify();
  drain(loop, 0);
  // A worker counts itself busy before it looks for the loop, so none can reach this one after the wait.
  loop_ = nullptr;
  finished_.await([&] { return busyWorkers_ == 0; });
}

void ThreadPool::work(size_t thread) {
  for (size_t seen = 0;;) {
    started_.await([&] { return loopsStarted_ != seen || stopping_; });
    if (stopping_) return;
    seen = loopsStarted_;
    busyWorkers_++;
    if (const Loop* loop = loop_) drain(*loop, thread);
    if (--busyWorkers_ == 0) finished_.notify();
  }
}

void ThreadPool::stop() {
  stopping_ = true;
  started_.notify();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace veil
