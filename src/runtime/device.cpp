#include "runtime/device.hpp"

#include "runtime/operation/executable.hpp"
#include "tune/probe/rating.hpp"

namespace sporkle::detail {

DeviceState::DeviceState(const hal::Adapter& adapter, const std::shared_ptr<ThreadPool>& threads,
                         std::shared_ptr<HostRecycler> host_memory, const hal::Options& options,
                         Warn warn)
    : recycler(std::move(host_memory)),
      runtime(adapter, warn, threads),
      tuner({runtime, threads, options.cache, std::move(warn), options.disabled}),
      one_shot_plans(
          std::make_unique<PlanCache>(*this, [this] { return prepare_operation(tuner); })) {
  probing::rate(tuner.bench());
}

DeviceState::~DeviceState() = default;

}  // namespace sporkle::detail
