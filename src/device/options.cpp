#include "device/options.hpp"

#include "core/names.hpp"

namespace sporkle::hal {
namespace {

constexpr std::string_view kFeatures[] = {"vulkan",
                                          "opengl",
                                          "avx2",
                                          "avx512",
                                          "extended-limits",
                                          "float16-storage",
                                          "float-controls",
                                          "persistent-mapping",
                                          "matrix-units",
                                          "device-memory",
                                          "unified-memory",
                                          "copy-queues",
                                          "buffer-addresses",
                                          "float64",
                                          "int64",
                                          "amd",
                                          "timer-queries",
                                          "pm4",
                                          "subgroups",
                                          "float16-arithmetic",
                                          "integer-dot-products"};

}  // namespace

Feature parse_feature(std::string_view name) {
  return named<Feature>(name, kFeatures, "feature to disable (SPORKLE_DISABLE)");
}

std::string_view to_string(Feature feature) {
  return name_of(feature, kFeatures);
}

bool Options::use(Feature feature, bool offered, DeviceInfo& info) const {
  if (!offered || disabled.contains(feature)) return false;
  info.features.emplace_back(to_string(feature));
  return true;
}

}  // namespace sporkle::hal
