// What a Context, and the device "auto", point to.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/pinned.hpp"
#include "runtime/device.hpp"
#include "schedule/chooser.hpp"
#include "schedule/registry.hpp"

namespace sporkle::detail {

/// Opens devices, and places the calls of "auto" on them. It is thread-safe.
class ContextState : Pinned {
 public:
  ContextState(std::vector<hal::Backend> backends, const hal::Options& options, Warn warn);

  [[nodiscard]] hal::DiskCache& cache() const { return *options_.cache; }
  [[nodiscard]] schedule::Registry& registry() {
    require_here();
    return registry_;
  }
  [[nodiscard]] schedule::Chooser& chooser() {
    require_here();
    return chooser_;
  }

  /// Opens it if this is the first time.
  Device open(const hal::Adapter& adapter);
  /// The CPU.
  Device host();
  std::vector<Device> open_devices();
  bool has_opened(const Device& device);
  /// Where the tensors of "auto" live: the chooser's home, or the next once that is lost.
  Device home();
  /// These three ask the chooser, and again whenever its answer had first to be opened and rated.
  const hal::Adapter& home_adapter();
  schedule::Pick choose(const schedule::Job& job);
  std::vector<const hal::Adapter*> likely_devices(const schedule::Job& job);

  /// Makes the call on the device that the chooser picks, and on the next if that one fails.
  std::pair<Device, schedule::Pick> run(const schedule::Job& job,
                                        const std::function<void(const Device&)>& call);

 private:
  void require_here() const { birthplace_.require_here("this context was made"); }

  /// Opens the device if it is unrated, and returns whether it was.
  bool rate(const hal::Adapter& adapter);
  void retire_if_lost(const hal::Adapter& adapter, const Device& device);

  Birthplace birthplace_;
  hal::Options options_;
  Warn warn_;
  schedule::Registry registry_;
  schedule::Chooser chooser_;
  std::shared_ptr<ThreadPool> host_threads_;
  std::shared_ptr<HostRecycler> recycler_ = std::make_shared<HostRecycler>();
  std::mutex mutex_;
  std::atomic<const hal::Adapter*> host_ = nullptr;
  std::map<const hal::Adapter*, Device> devices_;
};

}  // namespace sporkle::detail
