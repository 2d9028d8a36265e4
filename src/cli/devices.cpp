#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/command.hpp"
#include "cli/descriptions.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

void print_device(const DeviceInfo& device) {
  std::string kind(to_string(device.kind));
  if (device.memory_bytes > 0) {
    kind += fmt::format(", {:.1f} GiB", static_cast<double>(device.memory_bytes) / 0x1p30);
  }
  const auto detail = [](const std::string& text) { fmt::print("  {:<10}{}\n", "", text); };
  fmt::print("  {:<9} {} ({})\n", device.id, device.name, kind);
  if (!device.driver.empty()) detail(device.driver);
  if (!device.unusable_reason.empty()) {
    detail("unusable: " + device.unusable_reason);
  } else if (!device.features.empty()) {
    detail(fmt::format("features: {}", fmt::join(device.features, ", ")));
  }
}

Json to_json(const BackendInfo& backend) {
  Json devices = Json::array();
  for (const DeviceInfo& device : backend.devices) {
    devices.push_back({{"id", device.id},
                       {"name", device.name},
                       {"kind", to_string(device.kind)},
                       {"driver", device.driver},
                       {"memory_bytes", device.memory_bytes},
                       {"features", device.features},
                       {"unusable_reason", device.unusable_reason}});
  }
  return {{"name", backend.name},
          {"devices", devices},
          {"reason", backend.reason},
          {"remedy", backend.remedy},
          {"notes", backend.notes}};
}

Exit list_devices(bool json) {
  Json backends = Json::array();
  for (const BackendInfo& backend : Context().backends()) {
    if (json) {
      backends.push_back(to_json(backend));
    } else {
      print_backend(backend);
    }
  }
  if (json) fmt::print("{}", format_json({{"backends", backends}}));
  return Exit::done;
}

}  // namespace

void print_backend(const BackendInfo& backend) {
  fmt::print("{}\n", backend.name);
  for (const DeviceInfo& device : backend.devices) print_device(device);
  if (backend.devices.empty()) {
    fmt::print("  no devices: {}\n  remedy: {}\n", backend.reason, backend.remedy);
  }
  for (const std::string& note : backend.notes) fmt::print("  note: {}\n", note);
}

Action declare_devices(Command& command) {
  const auto json = std::make_shared<bool>();
  declare_json(command, *json);
  return [json] { return list_devices(*json); };
}

}  // namespace sporkle::cli
