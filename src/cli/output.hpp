// Results as tables and as JSON.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "sporkle/report.hpp"

namespace sporkle::cli {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

/// The first `text_columns` are aligned to the left, and the rest to the right.
std::string format_table(const std::vector<Row>& rows, std::size_t text_columns);

/// An item of a list, wrapped to a terminal's width.
std::string format_bullet(std::string_view text);
std::string format_json(const Json& json);

/// `names`, followed by the headings or the cells of a measurement. The first of those is text.
Row measurement_headings(Row names);
Row measurement_cells(Row names, const Measurement& measurement);

/// Adds to `object`. A measurement whose check failed has null for its times.
Json with_measurement(Json object, const Measurement& measurement);
Json with_check(Json object, const Check& check);

std::string describe(const Check& check);

/// To the standard output at once, so that it is there whatever ends the program.
void print_now(const std::string& text);
/// To the standard output, unless that is the file `written`; then to the standard error.
void print_report(const std::string& written, const std::string& report);

}  // namespace sporkle::cli
