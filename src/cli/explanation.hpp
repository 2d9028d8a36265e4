// What --explain prints.
#pragma once

#include <string>

#include "cli/output.hpp"
#include "sporkle/report.hpp"

namespace sporkle::cli {

std::string describe(const Explanation& explanation);
Json with_explanation(Json object, const Explanation& explanation);

}  // namespace sporkle::cli
