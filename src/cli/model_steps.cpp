#include "cli/model_steps.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sporkle::cli {

namespace {

std::string as_microseconds(double seconds, bool is_valid) {
  return is_valid ? fmt::format("{:.1f}", seconds * 1e6) : "-";
}

std::vector<Row> step_rows(const ModelExplanation& parts, bool has_times) {
  std::vector<Row> rows{{"node", "step", "result", "algorithm", "us"}};
  for (const ModelExplanation::Step& step : parts.steps) {
    rows.push_back({step.name, step.operation, fmt::format("{}", fmt::join(step.shape, "x")),
                    step.choice.algorithm, as_microseconds(step.seconds, has_times)});
  }
  return rows;
}

std::string memory_line(const ModelExplanation& parts) {
  const auto mebibytes = [](std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  return fmt::format(
      "memory: {:.1f} MiB for activations, of which {:.1f} are alive at once; {:.1f} of scratch\n",
      mebibytes(parts.activation_bytes), mebibytes(parts.live_bytes),
      mebibytes(parts.scratch_bytes));
}

Json with_parts(Json object, const ModelExplanation& parts, const char* time_key, bool has_times) {
  object["activation_bytes"] = parts.activation_bytes;
  object["live_bytes"] = parts.live_bytes;
  object["scratch_bytes"] = parts.scratch_bytes;
  object["steps"] = Json::array();
  for (const ModelExplanation::Step& step : parts.steps) {
    object["steps"].push_back({{"name", step.name},
                               {"operation", step.operation},
                               {"shape", step.shape},
                               {"algorithm", step.choice.algorithm},
                               {"configuration", step.choice.configuration},
                               {time_key, has_times ? Json(step.seconds * 1e6) : Json()},
                               {"flop_count", step.flop_count}});
  }
  return object;
}

}  // namespace

std::string describe(const ModelMeasurement& measurement) {
  const auto& [whole, parts] = measurement;
  std::vector<Row> rows = step_rows(parts, whole.check.passed());
  rows.push_back({"whole", whole.choice.configuration + " on " + parts.device, "", "",
                  as_microseconds(whole.seconds, whole.check.passed())});
  return fmt::format("{}{}check against the unfused graph on the CPU {}\n", format_table(rows, 4),
                     memory_line(parts), describe(whole.check));
}

std::string describe(const ModelExplanation& predicted) {
  return fmt::format(
      "{}{}the times are predicted for {}, and nothing is checked: the model cannot be replayed\n",
      format_table(step_rows(predicted, true), 4), memory_line(predicted), predicted.device);
}

Json with_steps(Json object, const ModelMeasurement& measurement) {
  const auto& [whole, parts] = measurement;
  return with_measurement(with_parts(std::move(object), parts, "median_us", whole.check.passed()),
                          whole);
}

Json with_steps(Json object, const ModelExplanation& predicted) {
  return with_parts(std::move(object), predicted, "predicted_us", true);
}

}  // namespace sporkle::cli
