#include "ops/conv/problem.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace sporkle::conv {

double Problem::float64_slope() const {
  return parse_number<double>(fmt::to_string(activation.slope)).value_or(activation.slope);
}

}  // namespace sporkle::conv
