#include "thread_pool.h"

#include <algorithm>
#include <chrono>

namespace veil {
namespace {

/**
 * How long to spin before sleeping: about what waking a thread costs. Longer would starve whatever shares the
 * core.
 */
constexpr std::chrono::microseconds kSpinTime{100};

/** A worker's number in its pool. Any other thread is a caller, which is number 0. */
thread_local size_t thisThread = 0;

}  // namespace

class ThreadPool::Operation {
 public:
  Operation(std::vector<Pending> operands, size_t rowCount, std::function<void()> work)
      : rows(rowCount), operands_(std::move(operands)), work_(std::move(work)) {}

  /** Whether all operands are done. Call it, like `markOperands`, under the queue's lock. */
  bool isReady() {
    for (; !operands_.empty(); operands_.pop_back()) {
      const Pending& operand = operands_.back();
      if (operand && !operand->isDone) return false;
      if (operand && operand->failure) failure = operand->failure;
    }
    return true;
  }

  void markOperands() const {
    for (const Pending& operand : operands_) {
      if (operand) operand->isAwaited = true;
    }
  }

  void run() noexcept {
    try {
      if (!failure) work_();
    } catch (...) {
      failure = std::current_exception();
    }
    // Dropping the closure releases the operands' rows.
    work_ = nullptr;
    isDone = true;
  }

  const size_t rows;
  std::atomic<bool> isDone = false;
  bool isAwaited = false;
  std::exception_ptr failure;

 private:
  std::vector<Pending> operands_;
  std::function<void()> work_;
};

template <class Condition>
void ThreadPool::Signal::await(const Condition& holds) {
  if (holds()) return;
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

template <class Condition>
void ThreadPool::workUntil(const Condition& holds) {
  for (size_t seen = events_; !holds(); seen = events_) {
    if (!runReadyOperation() && !helpWithLoop()) announced_.await([&] { return events_ != seen; });
  }
}

ThreadPool::ThreadPool(size_t threads) : loops_(threads) {
  for (OpenLoop& open : loops_) open.taken = std::vector<std::atomic<size_t>>(threads);
  try {
    for (size_t thread = 1; thread < threads; thread++) {
      workers_.emplace_back([this, thread] {
        thisThread = thread;
        workUntil([&] { return stopping_.load(); });
      });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::Pending ThreadPool::submit(std::vector<Pending> operands, size_t rows,
                                       std::function<void()> work) {
  const Pending operation = std::make_shared<Operation>(std::move(operands), rows, std::move(work));
  {
    const std::lock_guard lock(queueMutex_);
    queue_.push_back(operation);
    queuedRows_ += rows;
  }
  announce();
  workUntil([&] { return workers_.empty() ? operation->isDone.load() : queuedRows_ <= kMaxQueuedRows; });
  return operation;
}

void ThreadPool::wait(const Pending& operation) {
  if (!operation) return;
  if (!operation->isDone) {
    const std::lock_guard lock(queueMutex_);
    operation->isAwaited = true;
    for (auto later = queue_.rbegin(); later != queue_.rend(); ++later) {
      if ((*later)->isAwaited) (*later)->markOperands();
    }
    std::ranges::stable_partition(queue_, [](const Pending& queued) { return queued->isAwaited; });
  }
  workUntil([&] { return operation->isDone.load(); });
  if (operation->failure) std::rethrow_exception(operation->failure);
}

void ThreadPool::finish() {
  workUntil([&] { return queuedRows_ == 0; });
}

bool ThreadPool::runReadyOperation() {
  std::unique_lock lock(queueMutex_);
  const auto first = std::ranges::find_if(queue_, [](const Pending& queued) { return queued->isReady(); });
  if (first == queue_.end()) return false;
  const Pending operation = std::move(*first);
  queue_.erase(first);
  lock.unlock();
  operation->run();
  queuedRows_ -= operation->rows;
  announce();
  return true;
}

bool ThreadPool::helpWithLoop() {
  for (OpenLoop& open : loops_) {
    if (!open.loop) continue;
    // A helper counts itself before it looks for the loop, so none can reach one whose owner has left.
    open.helpers++;
    const Loop* const loop = open.loop;
    const bool helped = loop && drain(*loop, open);
    if (--open.helpers == 0) helped_.notify();
    if (helped) return true;
  }
  return false;
}

void ThreadPool::run(const Loop& loop) {
  OpenLoop& open = loops_[thisThread];
  for (std::atomic<size_t>& taken : open.taken) taken = 0;
  open.loop = &loop;
  if (loop.parts * loop.primes > 1) announce();
  drain(loop, open);
  open.loop = nullptr;
  helped_.await([&] { return open.helpers == 0; });
}

bool ThreadPool::drain(const Loop& loop, OpenLoop& open) {
  const size_t threads = loops_.size(), thread = thisThread;
  bool tookAny = false;
  for (size_t turn = 0; turn < threads; turn++) {
    const size_t lane = (thread + turn) % threads, primes = (loop.primes + threads - 1 - lane) / threads;
    for (size_t task; (task = open.taken[lane]++) < primes * loop.parts; tookAny = true) {
      loop.call(loop.task, task % loop.parts, lane + (primes - 1 - task / loop.parts) * threads, thread);
    }
  }
  return tookAny;
}

void ThreadPool::announce() {
  events_++;
  announced_.notify();
}

void ThreadPool::stop() {
  stopping_ = true;
  announce();
  for (std::thread& worker : workers_) worker.join();
}

}  // namespace veil
