// The largest temporaries are placed first, each in the smallest buffer that is free all its life.
#include <algorithm>
#include <map>

#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

struct Lifetime {
  std::size_t storage;
  std::size_t first;  ///< The tasks that first write and last touch it.
  std::size_t last;
};

std::vector<Lifetime> lifetimes_of(const Schedule& schedule) {
  std::map<std::size_t, Lifetime> by_storage;
  for (std::size_t now = 0; now < schedule.tasks.size(); ++now) {
    const auto touch = [&](const View& view) {
      if (!schedule.storages[view.storage].is_temporary()) return;
      by_storage.try_emplace(view.storage, Lifetime{view.storage, now, now}).first->second.last =
          now;
    };
    std::ranges::for_each(schedule.tasks[now].inputs, touch);
    touch(schedule.tasks[now].output);
  }
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(by_storage.size());
  for (const auto& [storage, lifetime] : by_storage) lifetimes.push_back(lifetime);
  return lifetimes;
}

std::size_t most_live_bytes(const Schedule& schedule, const std::vector<Lifetime>& lifetimes) {
  std::vector<std::size_t> born(schedule.tasks.size());
  std::vector<std::size_t> freed(schedule.tasks.size());
  for (const auto& [storage, first, last] : lifetimes) {
    born[first] += schedule.storages[storage].bytes();
    freed[last] += schedule.storages[storage].bytes();
  }
  std::size_t most = 0;
  for (std::size_t now = 0, live = 0; now < born.size(); live -= freed[now++])
    most = std::max(most, live += born[now]);
  return most;
}

}  // namespace

void plan_memory(Schedule& schedule, bool reuses) {
  std::vector<Lifetime> lifetimes = lifetimes_of(schedule);
  schedule.live_bytes = most_live_bytes(schedule, lifetimes);
  std::ranges::stable_sort(lifetimes, std::greater(), [&](const Lifetime& lifetime) {
    return schedule.storages[lifetime.storage].bytes();
  });

  using Tenancies = std::map<std::size_t, std::size_t>;  // From the last task to the first.
  std::vector<Tenancies> buffers;                        // The largest first.
  for (const Lifetime& lifetime : lifetimes) {
    const auto is_free = [&](const Tenancies& tenancies) {
      const auto next = tenancies.lower_bound(lifetime.first);
      return next == tenancies.end() || next->second > lifetime.last;
    };
    Storage& storage = schedule.storages[lifetime.storage];
    storage.buffer = buffers.size();
    for (std::size_t buffer = 0; reuses && buffer < buffers.size(); ++buffer) {
      if (is_free(buffers[buffer])) storage.buffer = buffer;
    }
    if (storage.buffer == buffers.size()) {
      buffers.emplace_back();
      schedule.buffer_bytes.push_back(storage.bytes());
    }
    buffers[storage.buffer].emplace(lifetime.last, lifetime.first);
  }
}

}  // namespace sporkle::model
