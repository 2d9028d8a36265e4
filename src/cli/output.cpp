#include "cli/output.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "os/terminal.hpp"
#include "sporkle/error.hpp"

namespace sporkle::cli {

std::string format_table(const std::vector<Row>& rows, std::size_t text_columns) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      table += i < text_columns ? fmt::format("{:<{}}  ", row[i], widths[i])
                                : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    table.erase(table.find_last_not_of(' ') + 1);
    table += '\n';
  }
  return table;
}

std::string format_bullet(std::string_view text) {
  constexpr std::size_t kWidth = 77;
  std::string lines;
  for (const char* margin = "- "; !text.empty(); margin = "  ") {
    const std::size_t end = text.size() <= kWidth ? text.size() : text.rfind(' ', kWidth);
    lines += fmt::format("{}{}\n", margin, text.substr(0, end));
    text.remove_prefix(end < text.size() ? end + 1 : text.size());
  }
  return lines;
}

std::string format_json(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Row measurement_headings(Row names) {
  names.insert(names.end(), {"algorithm", "kernel us", "spread", "GFLOP/s", "upload us",
                             "download us", "error", "check"});
  return names;
}

Row measurement_cells(Row names, const Measurement& measurement) {
  const bool passed = measurement.check.passed();
  const auto figure = [&](double value, const char* unit = "") {
    return passed ? fmt::format("{:.1f}{}", value, unit) : "-";
  };
  names.insert(
      names.end(),
      {measurement.choice.algorithm, figure(measurement.seconds * 1e6),
       figure(measurement.spread * 100, "%"), figure(measurement.gflops()),
       figure(measurement.upload_seconds * 1e6), figure(measurement.download_seconds * 1e6),
       fmt::format("{:.1e}", measurement.check.error), passed ? "ok" : "WRONG"});
  return names;
}

Json with_measurement(Json object, const Measurement& measurement) {
  const auto figure = [&](double value) {
    return measurement.check.passed() ? Json(value) : Json();
  };
  object["algorithm"] = measurement.choice.algorithm;
  object["configuration"] = measurement.choice.configuration;
  object["median_us"] = figure(measurement.seconds * 1e6);
  object["spread"] = figure(measurement.spread);
  object["samples"] = measurement.samples;
  object["gflops"] = figure(measurement.gflops());
  object["upload_us"] = figure(measurement.upload_seconds * 1e6);
  object["download_us"] = figure(measurement.download_seconds * 1e6);
  object["flop_count"] = measurement.flop_count;
  object["byte_count"] = measurement.byte_count;
  return with_check(std::move(object), measurement.check);
}

Json with_check(Json object, const Check& check) {
  object["error"] = check.error;
  object["tolerance"] = check.tolerance;
  object["non_finite_mismatches"] = check.non_finite_mismatches;
  object["non_finite_outputs"] = check.non_finite_outputs;
  object["passed"] = check.passed();
  return object;
}

std::string describe(const Check& check) {
  std::string text =
      fmt::format("{}: error {:.1e}, tolerance {:.1e}", check.passed() ? "passed" : "FAILED",
                  check.error, check.tolerance);
  if (check.non_finite_mismatches > 0) {
    text +=
        fmt::format("; {} outputs differ in being NaN or infinite", check.non_finite_mismatches);
  }
  if (check.non_finite_outputs > 0) {
    text += fmt::format("; {} outputs are NaN or infinite", check.non_finite_outputs);
  }
  return text;
}

void print_now(const std::string& text) {
  fmt::print("{}", text);
  if (std::fflush(stdout) != 0) throw DeviceError("cannot write to the standard output");
}

void print_report(const std::string& written, const std::string& report) {
  fmt::print(os::is_standard_output(written) ? stderr : stdout, "{}", report);
}

}  // namespace sporkle::cli
