#include "runtime/context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include "core/stopwatch.hpp"
#include "sporkle/error.hpp"

namespace sporkle::detail {

ContextState::ContextState(std::vector<hal::Backend> backends, const hal::Options& options,
                           Warn warn)
    : options_(options),
      warn_(std::move(warn)),
      registry_(std::move(backends), options),
      chooser_(registry_, options),
      host_threads_(std::make_shared<ThreadPool>(options.threads)) {}

Device ContextState::open(const hal::Adapter& adapter) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = devices_.find(&adapter); known != devices_.end()) return known->second;
  const Stopwatch clock;
  const Device device = Access::make(
      make_process_local<DeviceState>(adapter, host_threads_, recycler_, options_, warn_));
  chooser_.saw_opening(adapter, runtime_of(device).capabilities(), clock.seconds());
  return devices_.emplace(&adapter, device).first->second;
}

Device ContextState::host() {
  require_here();
  if (host_ == nullptr) host_ = &registry_.host();
  return open(*host_);
}

bool ContextState::has_opened(const Device& device) {
  require_here();
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(std::views::values(devices_), device) > 0;
}

std::vector<Device> ContextState::open_devices() {
  require_here();
  const std::scoped_lock lock(mutex_);
  const auto devices = std::views::values(devices_);
  return {devices.begin(), devices.end()};
}

bool ContextState::rate(const hal::Adapter& adapter) {
  if (!chooser().is_unrated(adapter)) return false;
  try {
    open(adapter);
  } catch (const DeviceError& error) {
    if (chooser_.saw_loss(adapter, error.what()))
      warn_(fmt::format("auto carries on without {}: {}", adapter.info.id, error.what()));
  }
  return true;
}

const hal::Adapter& ContextState::home_adapter() {
  while (true) {
    const hal::Adapter& adapter = chooser().home();
    if (!rate(adapter) && &chooser_.home() == &adapter) return adapter;
  }
}

schedule::Pick ContextState::choose(const schedule::Job& job) {
  while (true) {
    schedule::Pick pick = chooser().choose(job);
    if (!pick.is_unrated) return pick;
    rate(*pick.adapter);
  }
}

std::vector<const hal::Adapter*> ContextState::likely_devices(const schedule::Job& job) {
  while (true) {
    std::vector<const hal::Adapter*> likely = chooser().likely_devices(job);
    if (std::ranges::none_of(likely, [&](const hal::Adapter* each) { return rate(*each); }))
      return likely;
  }
}

Device ContextState::home() {
  while (true) {
    const hal::Adapter& adapter = home_adapter();
    Device device = open(adapter);
    retire_if_lost(adapter, device);
    if (&chooser_.home() == &adapter) return device;
  }
}

void ContextState::retire_if_lost(const hal::Adapter& adapter, const Device& device) {
  if (const auto loss = runtime_of(device).loss(); loss && chooser_.saw_loss(adapter, *loss))
    warn_(fmt::format("auto carries on without {}: {}", adapter.info.id, *loss));
}

std::pair<Device, schedule::Pick> ContextState::run(
    const schedule::Job& job, const std::function<void(const Device&)>& call) {
  while (true) {
    schedule::Pick pick = choose(job);
    const hal::Adapter& adapter = *pick.adapter;
    std::optional<Device> device;
    try {
      device = open(adapter);
      const Stopwatch clock;
      call(*device);
      chooser_.saw_call(job, adapter, clock.seconds());
      return {std::move(*device), std::move(pick)};
    } catch (const DeviceError& error) {
      if (!chooser_.saw_failure(job, adapter, error.what())) throw;
      warn_(fmt::format("auto moves this job off {}: {}", adapter.info.id, error.what()));
      if (device) retire_if_lost(adapter, *device);
    }
  }
}

Device Access::nearest(const Device& device) {
  return device.state_ ? device : device.automatic_->host();
}

Device Access::fixed(const Device& device) {
  return device.state_ ? device : device.automatic_->home();
}

}  // namespace sporkle::detail
