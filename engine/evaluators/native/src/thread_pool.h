#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace veil {

/**
 * Runs the tasks of one loop on the calling thread and its workers. Prime i is first offered to thread i
 * modulo their number, so that its rows stay in one core's cache from loop to loop. A thread that runs out
 * takes the others' tasks, so one that is asleep or has lost its core delays nobody unless it holds a task.
 */
class ThreadPool {
 public:
  /** `threads` counts the caller. */
  explicit ThreadPool(size_t threads);
  ~ThreadPool() { stop(); }

  /** Calls `task(part, prime, thread)`, which must not throw, from the last prime down. The caller is thread
   * 0. */
  template <class Task>
  void forEach(size_t parts, size_t primes, const Task& task) {
    run({parts, primes, &task, [](const void* erased, size_t part, size_t prime, size_t thread) noexcept {
           (*static_cast<const Task*>(erased))(part, prime, thread);
         }});
  }

  /** The same with one task for each, `task(prime, thread)`. */
  template <class Task>
  void forEach(size_t primes, const Task& task) {
    forEach(1, primes, [&](size_t, size_t prime, size_t thread) { task(prime, thread); });
  }

 private:
  struct Loop {
    size_t parts, primes;
    const void* task;
    void (*call)(const void* task, size_t part, size_t prime, size_t thread) noexcept;
  };

  /** How many of the tasks that were offered to one thread are taken. */
  struct alignas(64) Lane {
    std::atomic<size_t> taken;
  };

  /** Waits on atomics: spins long enough to bridge the gap between two operations, then sleeps. */
  class Signal {
   public:
    template <class Condition>
    void await(const Condition& holds);
    void notify();

   private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<size_t> sleepers_ = 0;
  };

  void run(const Loop& loop);
  void drain(const Loop& loop, size_t thread);
  void work(size_t thread);
  void stop();

  std::vector<Lane> lanes_;
  std::atomic<const Loop*> loop_ = nullptr;
  std::atomic<size_t> loopsStarted_ = 0, busyWorkers_ = 0;
  std::atomic<bool> stopping_ = false;
  Signal started_, finished_;
  std::vector<std::thread> workers_;
};

}  // namespace veil
