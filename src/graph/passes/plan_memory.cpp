// The largest temporaries are placed first, each in the smallest buffer that is free all its life.
// The hints decide which are largest. In each call, a buffer is as large as its largest tenant.
#include <algorithm>
#include <map>

#include "graph/passes/passes.hpp"

namespace sporkle::model {

void plan_memory(Schedule& schedule, bool reuses) {
  std::vector<Lifetime> lifetimes = lifetimes_of(schedule);

  std::ranges::stable_sort(lifetimes, std::greater(), [&](const Lifetime& lifetime) {
    const Storage& storage = schedule.storages[lifetime.storage];
    return static_cast<std::size_t>(storage.size.hint()) * size_of(storage.dtype);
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
    if (storage.buffer == buffers.size()) buffers.emplace_back();
    buffers[storage.buffer].emplace(lifetime.last, lifetime.first);
  }
  schedule.buffers = buffers.size();
}

}  // namespace sporkle::model
