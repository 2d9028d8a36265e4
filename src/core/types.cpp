#include "sporkle/types.hpp"

#include "core/elements.hpp"
#include "core/names.hpp"
#include "sporkle/device_info.hpp"

namespace sporkle {
namespace {

constexpr std::string_view kDTypes[] = {"float32", "float16", "float64", "int8",   "int16",
                                        "int32",   "int64",   "uint8",   "uint16", "uint32",
                                        "uint64",  "bool",    "bfloat16"};
constexpr std::string_view kLayouts[] = {"nchw", "nhwc"};
constexpr std::string_view kPrecisions[] = {"strict", "fast"};
constexpr std::string_view kDeviceKinds[] = {"cpu", "discrete_gpu", "integrated_gpu", "gpu",
                                             "software"};

}  // namespace

std::size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof(element); });
}

std::string_view to_string(DType dtype) {
  return name_of(dtype, kDTypes);
}

std::string_view to_string(Layout layout) {
  return name_of(layout, kLayouts);
}

std::string_view to_string(Precision precision) {
  return name_of(precision, kPrecisions);
}

std::string_view to_string(DeviceKind kind) {
  return name_of(kind, kDeviceKinds);
}

DType parse_dtype(std::string_view name) {
  return named<DType>(name, kDTypes, "dtype");
}

Layout parse_layout(std::string_view name) {
  return named<Layout>(name, kLayouts, "layout");
}

Precision parse_precision(std::string_view name) {
  return named<Precision>(name, kPrecisions, "precision");
}

}  // namespace sporkle
