#include "tune/workbench.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sporkle::tuning {

std::string Workbench::device_key() const {
  const DeviceInfo& info = runtime.info();
  return fmt::format("{}; {}; {}", info.name, info.driver, fmt::join(info.features, ","));
}

}  // namespace sporkle::tuning
