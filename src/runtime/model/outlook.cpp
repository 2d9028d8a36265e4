// What a model would ask of a device, for "auto".
#include "core/shape.hpp"

#include "runtime/model/optimised_model.hpp"
#include "schedule/job.hpp"

namespace sporkle::model {

schedule::Outlook outlook_of(const SizedSchedule& sized, const hal::Adapter& adapter,
                             const std::string& device_key, hal::DiskCache& cache) {
  const auto& [steps, sizes, segment] = sized;
  schedule::Outlook outlook;
  std::vector<Layer> layers;
  add_layers(sized, layers);
  for (const auto& [problem, name, repeats] : layers) {
    const schedule::Outlook one = schedule::outlook_of(
        *operation_of(problem), "", schedule::Weights::kept, adapter, device_key, cache);
    const auto count = static_cast<double>(repeats);
    outlook.demand.kernel_seconds += count * one.demand.kernel_seconds;
    outlook.demand.tuned_seconds += count * one.demand.tuned_seconds;
    outlook.weight_bytes += count * one.weight_bytes;
    outlook.must_compile = outlook.must_compile || one.must_compile;
  }
  const hal::Machine& machine = adapter.capabilities.machine;
  for (const Task& task : steps->tasks) {
    if (task.layer() != nullptr) continue;
    auto elements = static_cast<double>(element_count(sizes(task.output().shape)));
    for (const View& input : task.inputs)
      elements += static_cast<double>(element_count(sizes(input.shape)));
    outlook.demand.kernel_seconds +=
        machine.launch_seconds + (elements * sizeof(float) / machine.memory_bytes_per_second);
  }
  for (const Storage& storage : steps->storages) {
    if (storage.port && !adapter.capabilities.is_host)
      outlook.demand.bytes += static_cast<double>(storage.bytes(sizes));
  }
  return outlook;
}

}  // namespace sporkle::model
