#include "ops/builtin/host_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "device/highway.hpp"
#include "ops/builtin/host_chain.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/builtin/host_rows.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sporkle::builtin::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kTag;
constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
using Vector = hn::Vec<decltype(kTag)>;

// Each lane combines the terms that are `step` apart, from its own place after `first`. It may read
// a vector past the row's end.
template <bool kAdds>
HWY_INLINE Vector combine(const float* row, std::int64_t length, std::int64_t first,
                          std::int64_t step) {
  const Vector start = Set(kTag, kAdds ? 0 : -std::numeric_limits<float>::infinity());
  Vector total = start;
  for (std::int64_t at = first; at < length; at += step) {
    const Vector next =
        IfThenElse(FirstN(kTag, static_cast<std::size_t>(std::min(length - at, kLanes))),
                   LoadU(kTag, row + at), start);
    total = kAdds ? Add(total, next) : IfThenElse(Or(Gt(next, total), IsNaN(next)), next, total);
  }
  return total;
}

template <bool kAdds>
void combine_rows(const RowReduction& job, const float* terms, std::int64_t rows, float* totals) {
  const std::int64_t length = job.shape.length;
  for (std::int64_t row = 0; row < rows; ++row, terms += length, totals += job.parts) {
    if (job.parts > 1) {
      for (std::int64_t part = 0; part < job.parts; part += kLanes)
        StoreU(combine<kAdds>(terms, length, part, job.parts), kTag, totals + part);
      continue;
    }
    const Vector lanes = combine<kAdds>(terms, length, 0, kLanes);
    const bool is_sum = kAdds || !AllFalse(kTag, IsNaN(lanes));  // That passes a NaN on.
    *totals = GetLane(is_sum ? SumOfLanes(kTag, lanes) : MaxOfLanes(kTag, lanes));
  }
}

// `work` has two parts of `room` floats, each with a vector to spare after the rows.
void reduce_rows(const RowReduction& job, Precompiled exp,
                 const hal::NativeKernel::Buffers& buffers, std::int64_t first, std::int64_t rows,
                 float* work, std::int64_t room) {
  using enum Reduction::Term;
  const std::int64_t length = job.shape.length;
  const auto number = [&](std::size_t binding, std::int64_t row) {
    return static_cast<const float*>(buffers[binding])[first + row];
  };
  float* terms = work;
  float* spare = work + room;
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* __restrict const x =
        static_cast<const float*>(buffers[0]) + ((first + row) * length);
    float* __restrict const own = terms + (row * length);
    const float centre = job.term != plain ? number(1, row) : 0;
    if (job.term == squared_deviation) {
      const float correction = number(2, row);
      for (std::int64_t i = 0; i < length; ++i) {
        const float difference = (x[i] - centre) - correction;
        own[i] = difference * difference;
      }
    } else if (job.term == deviation && !std::isfinite(centre)) {
      std::fill_n(own, length, 0);
    } else {
      for (std::int64_t i = 0; i < length; ++i) own[i] = x[i] - centre;
    }
  }
  if (job.term == exponential) {
    hal::NativeKernel::Buffers arrays{{nullptr, terms, spare}};
    run_link(exp, arrays, rows * length);
    std::swap(terms, spare);
  }
  (job.combining == Reduction::Combining::sum ? combine_rows<true>
                                              : combine_rows<false>)(job, terms, rows, spare);
  float* __restrict const y = static_cast<float*>(buffers[3]) + (first * job.parts);
  const float divisor = job.divisor;
  for (std::int64_t i = 0; i < rows * job.parts; ++i) y[i] = spare[i] / divisor;
}

}  // namespace
}  // namespace sporkle::builtin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sporkle::builtin {
namespace {

class RowKernel final : public hal::NativeKernel {
 public:
  static constexpr std::int64_t kLongestRow = 4096;

  RowKernel(const RowReduction& job, hal::Simd simd)
      : job_(job),
        exp_(job.term == Reduction::Term::exponential ? host_link("exp", 1, simd) : nullptr),
        reduce_(SPORKLE_FOR_SIMD(simd, reduce_rows)),
        block_rows_(ceil_div(kBlock, job.shape.length)),
        group_rows_(ceil_div(kGroup, job.shape.length)) {}

  [[nodiscard]] std::int64_t groups() const { return ceil_div(job_.shape.outer, group_rows_); }
  [[nodiscard]] std::size_t scratch_bytes() const override { return 2 * kRoom * sizeof(float); }

  void run(const Buffers& buffers, std::int64_t group, std::byte* scratch) const override {
    const std::int64_t end = std::min(job_.shape.outer, (group + 1) * group_rows_);
    for (std::int64_t row = group * group_rows_; row < end; row += block_rows_)
      reduce_(job_, exp_, buffers, row, std::min(block_rows_, end - row),
              reinterpret_cast<float*>(scratch), kRoom);
  }

 private:
  // In elements. A block of rows stays in the cache.
  static constexpr std::int64_t kBlock = 1024;
  static constexpr std::int64_t kGroup = 16 * kBlock;
  static constexpr std::int64_t kRoom = kLongestRow + 64;

  RowReduction job_;
  Precompiled exp_;
  decltype(&HWY_STATIC_DISPATCH(reduce_rows)) reduce_;
  std::int64_t block_rows_;
  std::int64_t group_rows_;
};

}  // namespace

bool RowReduction::applies() const {
  return shape.inner == 1 && parts <= shape.length && shape.length <= RowKernel::kLongestRow &&
         (combining == Reduction::Combining::sum || combining == Reduction::Combining::largest);
}

plan::Step RowReduction::step(const hal::Capabilities& device) const {
  const auto kernel = std::make_shared<RowKernel>(*this, device.simd);
  const auto bytes = static_cast<double>(shape.outer * shape.length) * sizeof(float);
  return {.source = kernel,
          .bindings = {},
          .groups = kernel->groups(),
          .predicted_seconds =
              device.machine.launch_seconds + (bytes / device.machine.memory_bytes_per_second)};
}

}  // namespace sporkle::builtin
#endif
