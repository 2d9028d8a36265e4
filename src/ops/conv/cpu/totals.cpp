#include "ops/conv/cpu/totals.hpp"

#include <algorithm>

namespace sporkle::conv {

void Totals::carry(bool is_first, bool is_last) const {
  if (is_first) std::fill_n(earlier, count, 0.0);
  for (std::int64_t i = 0; i < count; ++i) {
    earlier[i] += recent[i];
    recent[i] = is_last ? static_cast<float>(earlier[i]) : 0;
  }
}

}  // namespace sporkle::conv
