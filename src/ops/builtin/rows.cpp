#include "ops/builtin/rows.hpp"

#include <algorithm>
#include <bit>

#include "core/math.hpp"
#include "ops/builtin/host_rows.hpp"

namespace sporkle::builtin {

plan::Step RowsKernel::bind(Frame& frame, const Rows& rows,
                            const std::array<Operand, 4>& arrays) const {
  if (library_->is_for_host())
    return host_step(function_, rows, input_, output_, library_->device(), arrays);
  // Fewer threads to a row would wait on longer chains of loads, and more would spend their time on
  // exchanging sums. The length alone decides, so every form of the kernel gives the same bits.
  constexpr std::int64_t kTermsPerThread = 12;
  constexpr int kMostLaneBits = 8;
  const auto threads = static_cast<std::uint64_t>(ceil_div(rows.length, kTermsPerThread));
  const std::int64_t lane_bits = std::min<std::int64_t>(std::bit_width(threads - 1), kMostLaneBits);
  const std::int64_t steps = ceil_div(rows.length, std::int64_t{1} << lane_bits);
  const auto action = static_cast<int>(function_.kind);
  const int factors = static_cast<int>(function_.has_scale) + static_cast<int>(function_.has_bias);
  return kernel_
      .get(frame, {{"action", action}, {"factors", factors}},
           {{"lane_bits", lane_bits}, {"steps", steps}})
      .bind(frame,
            scalars_of(rows.length, rows.count, lane_bits, steps, rows.period, rows.repeat, action,
                       factors, function_.epsilon),
            arrays);
}

}  // namespace sporkle::builtin
