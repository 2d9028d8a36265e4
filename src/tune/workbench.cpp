#include "tune/workbench.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sporkle::tuning {

std::string device_key(const DeviceInfo& info, const std::set<hal::Feature>& disabled) {
  // What was switched off, and not what is in use, which grows from release to release.
  std::set<std::string_view> without;
  for (const hal::Feature feature : disabled) {
    if (feature != hal::Feature::vulkan && feature != hal::Feature::opengl &&
        feature != hal::Feature::amd)
      without.insert(to_string(feature));
  }
  return fmt::format("{}; {}{}{}", info.name, info.driver, without.empty() ? "" : "; without ",
                     fmt::join(without, ","));
}

std::string Workbench::refusal_to_compile(const hal::Source& source) const {
  try {
    runtime.compile(source);
    return {};
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError& error) {
    if (runtime.loss()) throw;
    return error.what();
  }
}

}  // namespace sporkle::tuning
