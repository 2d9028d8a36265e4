#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/output.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

std::string type_name(const ModelPort& port) {
  return port.unsupported_type.empty() ? std::string(to_string(port.dtype)) : port.unsupported_type;
}

// A free extent is its name, or null.
Json declared_shape(const ModelPort& port) {
  if (!port.shape) return nullptr;
  Json extents = Json::array();
  for (const std::int64_t extent : *port.shape) {
    const std::string& name = port.axis_names[extents.size()];
    if (extent != ModelPort::kFree) {
      extents.push_back(extent);
    } else {
      extents.push_back(name.empty() ? Json() : Json(name));
    }
  }
  return extents;
}

Json ports_as_json(const std::vector<ModelPort>& ports) {
  Json list = Json::array();
  for (const ModelPort& port : ports) {
    list.push_back({{"name", port.name},
                    {"dtype", type_name(port)},
                    {"shape", declared_shape(port)},
                    {"sequence", port.is_sequence},
                    {"optional", port.is_optional}});
  }
  return list;
}

// One line, with nothing that a terminal would obey. Some metadata is a whole vocabulary.
std::string as_one_line(std::string text) {
  constexpr std::size_t kLongest = 100;
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, ' ');
  if (text.size() <= kLongest) return text;
  std::size_t end = kLongest;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80U) --end;
  return fmt::format("{}... ({} bytes)", text.substr(0, end), text.size());
}

std::vector<Row> ports_as_rows(const std::vector<ModelPort>& ports) {
  std::vector<Row> rows;
  for (const ModelPort& port : ports) {
    std::vector<std::string> extents;
    for (const Json& extent : declared_shape(port)) {
      if (extent.is_null()) extents.emplace_back("any");
      if (extent.is_number()) extents.push_back(extent.dump());
      if (extent.is_string()) extents.push_back(as_one_line(extent));
    }
    rows.push_back({"", as_one_line(port.name),
                    fmt::format("{}{}{}", port.is_optional ? "optional " : "",
                                port.is_sequence ? "sequence of " : "", type_name(port)),
                    port.shape ? fmt::format("[{}]", fmt::join(extents, ", ")) : "any shape"});
  }
  return rows;
}

std::string summary_as_text(const ModelSummary& summary) {
  std::string text =
      fmt::format("opset {}; {} parameters in {:.1f} MiB\n", summary.opset, summary.parameters,
                  static_cast<double>(summary.parameter_bytes) / (1U << 20U));
  const auto section = [&](std::string_view title, const std::vector<Row>& rows,
                           std::size_t text_columns) {
    if (!rows.empty()) text += fmt::format("\n{}:\n{}", title, format_table(rows, text_columns));
  };
  std::vector<Row> metadata;
  metadata.reserve(summary.metadata.size());
  for (const auto& [key, value] : summary.metadata)
    metadata.push_back({"", as_one_line(key), as_one_line(value)});
  std::vector<Row> operators;
  operators.reserve(summary.operators.size());
  for (const auto& [name, count] : summary.operators)
    operators.push_back({"", as_one_line(name), std::to_string(count)});
  section("inputs", ports_as_rows(summary.inputs), 4);
  section("outputs", ports_as_rows(summary.outputs), 4);
  section("metadata", metadata, 3);
  section("operators", operators, 2);
  text += summary.lacks.empty() ? "\nSporkle has all that it needs.\n" : "\nSporkle lacks:\n";
  for (const std::string& lack : summary.lacks) text += format_bullet(lack);
  return text;
}

Exit inspect_file(const std::string& path, bool json) {
  const ModelSummary summary = inspect_model(path);
  if (!json) {
    print_now(summary_as_text(summary));
    return Exit::done;
  }
  print_now(format_json({{"inputs", ports_as_json(summary.inputs)},
                         {"outputs", ports_as_json(summary.outputs)},
                         {"metadata", summary.metadata},
                         {"opset", summary.opset},
                         {"operators", summary.operators},
                         {"parameters", summary.parameters},
                         {"parameter_bytes", summary.parameter_bytes},
                         {"lacks", summary.lacks}}));
  return Exit::done;
}

}  // namespace

Action declare_inspect(Command& command) {
  const auto path = std::make_shared<std::string>();
  const auto json = std::make_shared<bool>();
  command.required("MODEL", *path, "An ONNX file");
  declare_json(command, *json);
  return [path, json] { return inspect_file(*path, *json); };
}

}  // namespace sporkle::cli
