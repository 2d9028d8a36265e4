#include "cli/explanation.hpp"

#include <fmt/format.h>

namespace sporkle::cli {
namespace {

std::string microseconds(double seconds) {
  return fmt::format("{:.1f}", seconds * 1e6);
}

std::string describe_devices(const Explanation& explanation) {
  if (explanation.devices.empty()) return {};
  std::vector<Row> rows{{"device", "", "call us", "start-up us"}};
  std::string refusals;
  for (const Explanation::DeviceForecast& each : explanation.devices) {
    if (each.refusal.empty()) {
      rows.push_back({each.device, each.measured ? "measured" : "predicted",
                      microseconds(each.call_seconds), microseconds(each.start_up_seconds)});
    } else {
      refusals += fmt::format("{} cannot run it: {}\n", each.device, each.refusal);
    }
  }
  return fmt::format("{}{}chose {}: {}\n\n", format_table(rows, 2), refusals, explanation.device,
                     explanation.device_reason);
}

}  // namespace

std::string describe(const Explanation& explanation) {
  std::vector<Row> rows{{"algorithm", "configuration", "predicted us"}};
  for (const auto& [choice, seconds, refusal] : explanation.alternatives) {
    rows.push_back(refusal.empty()
                       ? Row{choice.algorithm, choice.configuration, microseconds(seconds)}
                       : Row{choice.algorithm, "does not apply: " + refusal});
  }
  std::string text =
      fmt::format("{}{}chose {}{}{}: {}\n", describe_devices(explanation), format_table(rows, 2),
                  explanation.choice.algorithm, explanation.choice.configuration.empty() ? "" : " ",
                  explanation.choice.configuration, explanation.reason);
  for (const Explanation::LayoutForecast& each : explanation.layouts) {
    text += fmt::format("predicted in {}: {} us\n", to_string(each.layout),
                        microseconds(each.predicted_seconds));
  }
  return text;
}

Json with_explanation(Json object, const Explanation& explanation) {
  const auto unless = [](const std::string& refusal, double seconds) {
    return refusal.empty() ? Json(seconds * 1e6) : Json();
  };
  object["tuned"] = explanation.tuned;
  object["reason"] = explanation.reason;
  object["alternatives"] = Json::array();
  for (const auto& [choice, seconds, refusal] : explanation.alternatives) {
    object["alternatives"].push_back({{"algorithm", choice.algorithm},
                                      {"configuration", choice.configuration},
                                      {"predicted_us", unless(refusal, seconds)},
                                      {"refusal", refusal}});
  }
  object["device_reason"] = explanation.device_reason;
  object["devices"] = Json::array();
  for (const Explanation::DeviceForecast& each : explanation.devices) {
    object["devices"].push_back({{"device", each.device},
                                 {"call_us", unless(each.refusal, each.call_seconds)},
                                 {"measured", each.measured},
                                 {"start_up_us", unless(each.refusal, each.start_up_seconds)},
                                 {"refusal", each.refusal}});
  }
  object["layouts"] = Json::array();
  for (const Explanation::LayoutForecast& each : explanation.layouts) {
    object["layouts"].push_back(
        {{"layout", to_string(each.layout)}, {"predicted_us", each.predicted_seconds * 1e6}});
  }
  return object;
}

}  // namespace sporkle::cli
