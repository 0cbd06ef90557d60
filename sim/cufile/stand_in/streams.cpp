// A stream has a thread only while it has work, so a process whose streams are idle may fork.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "sim/cufile/stand_in/stand_in.hpp"

namespace peerlane::stand_in {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;
struct Stream;

/// A point in a stream.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;
  [[nodiscard]] bool reached() const;
};

struct Task {
  std::function<void()> work;
  std::vector<Mark> after;
};

struct Stream {
  std::uint64_t number = 0;  ///< As the cuFile library records it.
  bool blocking = true;      ///< Whether it takes turns with the legacy stream.
  int gpu = -1;
  std::deque<Task> tasks;
  std::uint64_t submitted = 0, finished = 0;
};

bool Mark::reached() const {
  return stream == nullptr || stream->finished >= position;
}

struct Timestamp {
  Mark mark;
  std::shared_ptr<Clock::time_point> time;
};

struct Streams {
  std::mutex mutex;
  std::condition_variable progress;
  std::uintptr_t last_handle = 0;
  std::map<std::uint64_t, std::shared_ptr<Stream>> by_number;
  std::vector<std::shared_ptr<Stream>> busy;
  std::map<Handle, Timestamp> events;

  Handle new_handle() { return reinterpret_cast<Handle>(last_handle += 16); }

  std::shared_ptr<Stream> find(Handle handle) {
    auto number = reinterpret_cast<std::uintptr_t>(handle);
    if (number > 2) return by_number.contains(number) ? by_number[number] : nullptr;
    number = number == 2 ? static_cast<std::uint64_t>(gettid()) << 2 | 2 : 1;
    auto& stream = by_number[number];
    if (stream == nullptr) stream = std::make_shared<Stream>(Stream{.number = number});
    return stream;
  }

  /// What new work in `stream` must wait for.
  [[nodiscard]] std::vector<Mark> ahead_of(const std::shared_ptr<Stream>& stream) const {
    std::vector<Mark> marks;
    for (const auto& other : busy) {
      const bool take_turns =
          stream->blocking && other->blocking && (stream->number == 1 || other->number == 1);
      if (other == stream || take_turns) marks.push_back({other, other->submitted});
    }
    return marks;
  }

  /// Waits as the program asked, and tells the cuFile library, whose record keeps waiting apart
  /// from computing. A stream that is idle here may be busy on the simulated machine.
  void await(Lock& lock, const std::vector<Mark>& marks,
             const std::vector<std::uint64_t>& numbers) {
    using Waited = void (*)(std::uint64_t, std::uint64_t);
    static const auto waited =
        reinterpret_cast<Waited>(dlsym(RTLD_DEFAULT, "peerlane_cufile_waited"));
    auto begin = Clock::now();
    progress.wait(lock, [&] { return std::ranges::all_of(marks, &Mark::reached); });
    lock.unlock();
    for (const std::uint64_t number : numbers) {
      if (waited != nullptr) waited(begin.time_since_epoch().count(), number);
      begin = Clock::now();
    }
  }

  void drain(const std::shared_ptr<Stream>& stream) {
    Lock lock(mutex);
    while (!stream->tasks.empty()) {
      const Task task = std::move(stream->tasks.front());
      stream->tasks.pop_front();
      progress.wait(lock, [&] { return std::ranges::all_of(task.after, &Mark::reached); });
      lock.unlock();
      task.work();
      lock.lock();
      ++stream->finished;
      progress.notify_all();
    }
    std::erase(busy, stream);
  }

  Status push(Handle handle, std::function<void()> work, const Mark& also_after = {}) {
    const std::shared_ptr<Stream> stream = find(handle);
    if (stream == nullptr) return invalid_handle;
    std::vector<Mark> after = ahead_of(stream);
    after.push_back(also_after);
    stream->tasks.push_back({std::move(work), std::move(after)});
    if (stream->submitted++ == stream->finished) {
      busy.push_back(stream);
      std::thread([this, stream] { drain(stream); }).detach();
    }
    return success;
  }

  /// The streams whose requests a wait for `stream` covers; all of them for null.
  [[nodiscard]] std::vector<std::uint64_t> covered_by(const Stream* stream) const {
    if (stream != nullptr && stream->number != 1) return {stream->number};
    std::vector<std::uint64_t> numbers;
    for (const auto& [number, other] : by_number) {
      if (other->submitted > 0 && (stream == nullptr || other->blocking)) numbers.push_back(number);
    }
    return numbers;
  }
};

Streams& streams() {
  static auto& all = *new Streams;
  return all;
}

}  // namespace

Handle create_stream(bool non_blocking, int gpu) {
  const Lock lock(streams().mutex);
  Handle handle = streams().new_handle();
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  streams().by_number[number] = std::make_shared<Stream>(Stream{number, !non_blocking, gpu});
  return handle;
}

Status destroy_stream(Handle stream) {
  const Lock lock(streams().mutex);
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  return number > 2 && streams().by_number.erase(number) != 0 ? success : invalid_handle;
}

std::optional<int> gpu_of_stream(Handle stream) {
  const Lock lock(streams().mutex);
  const auto found = streams().find(stream);
  if (found == nullptr) return std::nullopt;
  return found->gpu < 0 ? std::max(current_gpu(), 0) : found->gpu;
}

Status enqueue(Handle stream, std::function<void()> work) {
  const Lock lock(streams().mutex);
  return streams().push(stream, std::move(work));
}

Status synchronize(Handle stream, bool wait) {
  Lock lock(streams().mutex);
  const auto found = streams().find(stream);
  if (found == nullptr) return invalid_handle;
  const std::vector<Mark> marks = streams().ahead_of(found);
  if (!wait && !marks.empty()) return not_ready;
  streams().await(lock, marks, streams().covered_by(found.get()));
  return success;
}

void synchronize_all() {
  Lock lock(streams().mutex);
  std::vector<Mark> marks;
  for (const auto& stream : streams().busy) marks.push_back({stream, stream->submitted});
  streams().await(lock, marks, streams().covered_by(nullptr));
}

Handle create_event() {
  const Lock lock(streams().mutex);
  return streams().events.try_emplace(streams().new_handle()).first->first;
}

Status destroy_event(Handle event) {
  const Lock lock(streams().mutex);
  return streams().events.erase(event) != 0 ? success : invalid_handle;
}

Status record_event(Handle event, Handle stream) {
  const Lock lock(streams().mutex);
  const auto found = streams().find(stream);
  if (!streams().events.contains(event) || found == nullptr) return invalid_handle;
  const auto time = std::make_shared<Clock::time_point>();
  streams().push(stream, [time] { *time = Clock::now(); });
  streams().events[event] = {{found, found->submitted}, time};
  return success;
}

Status await_event(Handle event, bool wait) {
  Lock lock(streams().mutex);
  if (!streams().events.contains(event)) return invalid_handle;
  const Mark mark = streams().events[event].mark;
  if (!wait && !mark.reached()) return not_ready;
  if (mark.stream != nullptr)
    streams().await(lock, {mark}, streams().covered_by(mark.stream.get()));
  return success;
}

Status enqueue_wait(Handle stream, Handle event) {
  const Lock lock(streams().mutex);
  if (!streams().events.contains(event)) return invalid_handle;
  return streams().push(
      stream, [] {}, streams().events[event].mark);
}

Status elapsed_ms(float* milliseconds, Handle first, Handle second) {
  const Lock lock(streams().mutex);
  auto& events = streams().events;
  for (Handle event : {first, second}) {
    if (!events.contains(event) || events[event].time == nullptr) return invalid_handle;
    if (!events[event].mark.reached()) return not_ready;
  }
  const std::chrono::duration<float, std::milli> elapsed =
      *events[second].time - *events[first].time;
  return give(milliseconds, elapsed.count());
}

}  // namespace peerlane::stand_in
