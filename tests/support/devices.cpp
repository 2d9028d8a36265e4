#include "support/devices.hpp"

#include <algorithm>

namespace sporkle::testing {

std::vector<TestDevice> test_devices() {
  std::vector<TestDevice> devices{{"cpu_baseline", "cpu", {"avx2"}}};
  const std::vector<std::string> features = Device("cpu").info().features;
  if (std::ranges::count(features, "avx2") > 0) devices.push_back({"cpu_avx2", "cpu", {"avx512"}});
  if (std::ranges::count(features, "avx512") > 0) devices.push_back({"cpu_avx512", "cpu", {}});

  [[maybe_unused]] const auto add_gpu = [&](const std::string& backend) {
    devices.push_back({backend, backend, {}});
    devices.push_back(
        {backend + "_baseline",
         backend,
         {"extended-limits", "float16-storage", "float-controls", "persistent-mapping",
          "matrix-units", "unified-memory", "copy-queues", "buffer-addresses", "timer-queries",
          "float64", "int64", "subgroups", "float16-arithmetic", "integer-dot-products"}});
  };
#if SPORKLE_VULKAN
  add_gpu("vulkan");
#endif
#if SPORKLE_OPENGL
  add_gpu("opengl");
#endif
  return devices;
}

}  // namespace sporkle::testing
