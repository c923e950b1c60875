#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace veil {

/**
 * Runs operations on the calling thread and its workers, each as soon as its operands are made. A thread
 * takes a whole operation when one is ready, which keeps its rows in one core's cache and needs no barrier.
 * Otherwise it helps with the loop of an operation that another thread runs.
 */
class ThreadPool {
 public:
  class Operation;
  using Pending = std::shared_ptr<Operation>;

  /** `threads` counts the caller. */
  explicit ThreadPool(size_t threads);
  ~ThreadPool() { stop(); }

  /**
   * Queues `work` behind `operands`, any of which may be null. `rows` is how many it makes. The caller works
   * on the queue while that is full.
   */
  Pending submit(std::vector<Pending> operands, size_t rows, std::function<void()> work);
  /** Puts an operation and its operands first, and works until it is done. Throws what any of them threw. */
  void wait(const Pending&);
  /** Works until the queue is empty. */
  void finish();

  /** Calls `task(part, prime, thread)`, which must not throw, from the last prime down. */
  template <class Task>
  void forEach(size_t parts, size_t primes, const Task& task) {
    run({parts, primes, &task, [](const void* erased, size_t part, size_t prime, size_t thread) noexcept {
           (*static_cast<const Task*>(erased))(part, prime, thread);
         }});
  }

  /** The same with one task for each prime, `task(prime, thread)`. */
  template <class Task>
  void forEach(size_t primes, const Task& task) {
    forEach(1, primes, [&](size_t, size_t prime, size_t thread) { task(prime, thread); });
  }

 private:
  /** Enough to look past a chain of dependent operations, and a bound on the memory of results made early. */
  static constexpr size_t kMaxQueuedRows = 2048;

  struct Loop {
    size_t parts, primes;
    const void* task;
    void (*call)(const void* task, size_t part, size_t prime, size_t thread) noexcept;
  };

  /**
   * One thread's loop. Prime i is first offered to thread i modulo their number, so that a shared operation's
   * rows stay in one cache from loop to loop. A thread that runs out takes the others' tasks.
   */
  struct alignas(64) OpenLoop {
    std::atomic<const Loop*> loop = nullptr;
    std::atomic<size_t> helpers = 0;
    /** How many of the tasks that were offered to each thread are taken. */
    std::vector<std::atomic<size_t>> taken;
  };

  /** Waits on atomics: spins long enough to bridge the gap between two loops, then sleeps. */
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

  template <class Condition>
  void workUntil(const Condition& holds);
  bool runReadyOperation();
  bool helpWithLoop();
  void run(const Loop& loop);
  bool drain(const Loop& loop, OpenLoop& open);
  void announce();
  void stop();

  std::mutex queueMutex_;
  /** The operations that no thread has taken, each after its operands. */
  std::deque<Pending> queue_;
  std::vector<OpenLoop> loops_;
  /** `events_` counts everything that may give a waiting thread something to do. */
  std::atomic<size_t> queuedRows_ = 0, events_ = 0;
  std::atomic<bool> stopping_ = false;
  Signal announced_, helped_;
  std::vector<std::thread> workers_;
};

}  // namespace veil
