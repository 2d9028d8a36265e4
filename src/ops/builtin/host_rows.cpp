#include "ops/builtin/host_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <span>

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

// Adds in blocks, so that the error does not grow with the row. It may read a vector past the end.
template <class Term>
HWY_INLINE float sum_of(const float* row, std::int64_t length, Term term) {
  constexpr std::int64_t kRun = 32 * kLanes;
  Vector total = Zero(kTag);
  for (std::int64_t at = 0; at < length;) {
    const std::int64_t end = std::min(at + kRun, length);
    Vector even = Zero(kTag);
    Vector odd = Zero(kTag);
    for (; at + (2 * kLanes) <= end; at += 2 * kLanes) {
      even = Add(even, term(LoadU(kTag, row + at)));
      odd = Add(odd, term(LoadU(kTag, row + at + kLanes)));
    }
    for (; at < end; at += kLanes) {
      const auto is_inside = FirstN(kTag, static_cast<std::size_t>(std::min(end - at, kLanes)));
      even = Add(even, IfThenElseZero(is_inside, term(LoadU(kTag, row + at))));
    }
    total = Add(total, Add(even, odd));
  }
  return GetLane(SumOfLanes(kTag, total));
}

// It may write a vector past the end, and so spoil the next row.
template <class Function>
HWY_INLINE void map_row(const float* from, std::int64_t length, float* to, Function function) {
  for (std::int64_t at = 0; at < length; at += kLanes)
    StoreU(function(LoadU(kTag, from + at)), kTag, to + at);
}

void softmax_rows(bool takes_log, Precompiled exp, std::int64_t rows, std::int64_t length, float* x,
                  float* y) {
  for (std::int64_t first = 0; first < rows * length; first += length) {
    const Vector largest = MaxOfLanes(kTag, combine<false>(x + first, length, 0, kLanes));
    map_row(x + first, length, y + first, [&](Vector v) HWY_ATTR { return Sub(v, largest); });
  }
  hal::NativeKernel::Buffers arrays{{nullptr, y, x}};
  run_link(exp, arrays, rows * length);
  for (std::int64_t first = 0; first < rows * length; first += length) {
    const float* const terms = x + first;
    if (!takes_log) {
      const Vector factor =
          Set(kTag, 1 / sum_of(terms, length, [](Vector v) HWY_ATTR { return v; }));
      map_row(terms, length, y + first, [&](Vector v) HWY_ATTR { return Mul(v, factor); });
      continue;
    }
    // The largest term is 1, and is left out of the sum so that it does not swamp the others.
    const float ties = sum_of(terms, length, [](Vector v) HWY_ATTR { return Floor(v); }) - 1;
    const float others = sum_of(terms, length, [](Vector v) HWY_ATTR { return Sub(v, Floor(v)); });
    const float logarithm = std::log1p(others + ties);
    for (float& shifted : std::span(y + first, static_cast<std::size_t>(length)))
      shifted -= logarithm;
  }
}

// The mean's own rounding may be larger than the spread, so a second pass corrects it.
void normalise_rows(const RowFunction& function, std::int64_t rows, std::int64_t length,
                    const float* x, float* y) {
  for (std::int64_t row = 0; row < rows; ++row, x += length, y += length) {
    Vector centre = Zero(kTag);
    Vector correction = Zero(kTag);
    const auto centred = [&](Vector v) HWY_ATTR { return Sub(Sub(v, centre), correction); };
    const auto count = static_cast<float>(length);
    if (function.kind == RowFunction::Kind::norm) {
      centre = Set(kTag, sum_of(x, length, centred) / count);
      correction = Set(kTag, sum_of(x, length, centred) / count);
    }
    const float squares =
        sum_of(x, length, [&](Vector v) HWY_ATTR { return Mul(centred(v), centred(v)); });
    const Vector factor = Set(kTag, 1 / std::sqrt((squares / count) + function.epsilon));
    map_row(x, length, y, [&](Vector v) HWY_ATTR { return Mul(centred(v), factor); });
  }
}

// On the elements from `first`, in runs that have either one scale or successive ones.
void scale_elements(const Rows& rows, const float* __restrict scale, const float* __restrict bias,
                    std::int64_t first, std::int64_t count, float* __restrict y) {
  const std::int64_t span = rows.repeat == 1 ? rows.period : rows.repeat;
  for (std::int64_t at = first, run = 0; at < first + count; at += run, y += run) {
    const std::int64_t k = at / rows.repeat % rows.period;
    run = std::min(span - (at % span), first + count - at);
    if (rows.repeat > 1) {
      const float addend = bias != nullptr ? bias[k] : -0.0F;
      for (std::int64_t i = 0; i < run; ++i) y[i] = (y[i] * scale[k]) + addend;
    } else if (bias != nullptr) {
      for (std::int64_t i = 0; i < run; ++i) y[i] = (y[i] * scale[k + i]) + bias[k + i];
    } else {
      for (std::int64_t i = 0; i < run; ++i) y[i] *= scale[k + i];
    }
  }
}

// From `x` into `y`, which each have a vector to spare. It spoils `x`.
void apply_to_rows(const RowFunction& function, const Rows& whole, Precompiled exp,
                   const hal::NativeKernel::Buffers& buffers, std::int64_t first, std::int64_t rows,
                   float* x, float* y) {
  using enum RowFunction::Kind;
  if (function.kind == softmax || function.kind == log_softmax) {
    softmax_rows(function.kind == log_softmax, exp, rows, whole.length, x, y);
    return;
  }
  normalise_rows(function, rows, whole.length, x, y);
  if (function.has_scale)
    scale_elements(whole, static_cast<const float*>(buffers[1]),
                   function.has_bias ? static_cast<const float*>(buffers[2]) : nullptr,
                   first * whole.length, rows * whole.length, y);
}

}  // namespace
}  // namespace sporkle::builtin::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sporkle::builtin {
namespace {

/// Shares rows among groups, and takes each group's in blocks that stay in the cache.
class RowBlocks : public hal::NativeKernel {
 public:
  RowBlocks(std::int64_t rows, std::int64_t length)
      : rows_(rows),
        length_(length),
        block_rows_(ceil_div(kBlock, length)),
        group_rows_(ceil_div(kGroup, length)) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return 2 * static_cast<std::size_t>(room()) * sizeof(float);
  }

  void run(const Buffers& buffers, std::int64_t group, std::byte* scratch) const override {
    const std::int64_t end = std::min(rows_, (group + 1) * group_rows_);
    for (std::int64_t row = group * group_rows_; row < end; row += block_rows_)
      run_block(buffers, row, std::min(block_rows_, end - row), reinterpret_cast<float*>(scratch));
  }

  /// `passes` is how often the work goes through so many floats of memory.
  static plan::Step step(const std::shared_ptr<const RowBlocks>& kernel, int passes,
                         const hal::Machine& machine, std::span<const Operand> arrays) {
    const auto bytes =
        static_cast<double>(passes * kernel->rows_ * kernel->length_) * sizeof(float);
    plan::Step step{
        .source = kernel,
        .bindings = {},
        .groups = ceil_div(kernel->rows_, kernel->group_rows_),
        .predicted_seconds = machine.launch_seconds + (bytes / machine.memory_bytes_per_second)};
    step.bindings.reserve(arrays.size());
    for (const Operand& array : arrays) add_binding(step, array);
    return step;
  }

 protected:
  /// The floats in each of the two parts of `work`: a block, and a vector to spare.
  [[nodiscard]] std::int64_t room() const { return round_up(block_rows_ * length_, 64) + 64; }

 private:
  // In elements.
  static constexpr std::int64_t kBlock = 1024;
  static constexpr std::int64_t kGroup = 16 * kBlock;

  virtual void run_block(const Buffers& buffers, std::int64_t first, std::int64_t rows,
                         float* work) const = 0;

  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t block_rows_;
  std::int64_t group_rows_;
};

class ReducingBlocks final : public RowBlocks {
 public:
  ReducingBlocks(const RowReduction& job, hal::Simd simd)
      : RowBlocks(job.shape.outer, job.shape.length),
        job_(job),
        exp_(job.term == Reduction::Term::exponential ? host_link("exp", 1, simd) : nullptr),
        reduce_(SPORKLE_FOR_SIMD(simd, reduce_rows)) {}

 private:
  void run_block(const Buffers& buffers, std::int64_t first, std::int64_t rows,
                 float* work) const override {
    reduce_(job_, exp_, buffers, first, rows, work, room());
  }

  RowReduction job_;
  Precompiled exp_;
  decltype(&HWY_STATIC_DISPATCH(reduce_rows)) reduce_;
};

/// Each output counts as a row, so that a few long rows are shared out too.
class ResamplingBlocks final : public RowBlocks {
 public:
  explicit ResamplingBlocks(const RowResampling& job)
      : RowBlocks(job.shape.outer * job.table.length, 1), job_(job) {}

 private:
  void run_block(const Buffers& buffers, std::int64_t first, std::int64_t rows,
                 float* /*work*/) const override {
    const auto [table, shape] = job_;
    const auto* const sources = static_cast<const std::int32_t*>(buffers[1]);
    const auto* const weights = static_cast<const float*>(buffers[2]);
    const float* row =
        static_cast<const float*>(buffers[0]) + (first / table.length * shape.length);
    std::int64_t tap = first % table.length * table.taps;
    for (float& output :
         std::span(static_cast<float*>(buffers[3]) + first, static_cast<std::size_t>(rows))) {
      float total = 0;
      for (const std::int64_t end = tap + table.taps; tap < end; ++tap) {
        if (weights[tap] != 0)
          total += weights[tap] * (sources[tap] < 0 ? table.fill : row[sources[tap]]);
      }
      output = total;
      if (tap == table.length * table.taps) {
        tap = 0;
        row += shape.length;
      }
    }
  }

  RowResampling job_;
};

class FunctionBlocks final : public RowBlocks {
 public:
  FunctionBlocks(const RowFunction& function, const Rows& rows, DType input, DType output,
                 hal::Simd simd)
      : RowBlocks(rows.count, rows.length),
        function_(function),
        whole_(rows),
        input_bytes_(static_cast<std::int64_t>(size_of(input))),
        output_bytes_(static_cast<std::int64_t>(size_of(output))),
        load_(host_moves(input, simd).load),
        store_(host_moves(output, simd).store),
        exp_(host_link("exp", 1, simd)),
        apply_(SPORKLE_FOR_SIMD(simd, apply_to_rows)) {}

 private:
  void run_block(const Buffers& buffers, std::int64_t first, std::int64_t rows,
                 float* work) const override {
    const auto dense = [&](const void* from, void* to) {
      return Tile{.extents = {rows * whole_.length, 1},
                  .from = from,
                  .from_strides = {1, 0},
                  .to = to,
                  .to_strides = {1, 0}};
    };
    const std::int64_t before = first * whole_.length;
    load_(dense(static_cast<const std::byte*>(buffers[0]) + (before * input_bytes_), work));
    apply_(function_, whole_, exp_, buffers, first, rows, work, work + room());
    store_(dense(work + room(), static_cast<std::byte*>(buffers[3]) + (before * output_bytes_)));
  }

  RowFunction function_;
  Rows whole_;
  std::int64_t input_bytes_;
  std::int64_t output_bytes_;
  Move load_;
  Move store_;
  Precompiled exp_;
  decltype(&HWY_STATIC_DISPATCH(apply_to_rows)) apply_;
};

}  // namespace

bool RowReduction::applies() const {
  constexpr std::int64_t kLongestRow = 4096;
  return shape.inner == 1 && parts <= shape.length && shape.length <= kLongestRow &&
         (combining == Reduction::Combining::sum || combining == Reduction::Combining::largest);
}

plan::Step RowReduction::step(const hal::Capabilities& device,
                              std::span<const Operand> arrays) const {
  return RowBlocks::step(std::make_shared<ReducingBlocks>(*this, device.simd), 1, device.machine,
                         arrays);
}

bool RowResampling::applies() const {
  constexpr std::int64_t kMostTaps = 31;  // A longer sum is added in blocks.
  return shape.inner == 1 && table.taps <= kMostTaps;
}

plan::Step RowResampling::step(const hal::Capabilities& device,
                               std::span<const Operand> arrays) const {
  return RowBlocks::step(std::make_shared<ResamplingBlocks>(*this), 4, device.machine, arrays);
}

plan::Step host_step(const RowFunction& function, const Rows& rows, DType input, DType output,
                     const hal::Capabilities& device, std::span<const Operand> arrays) {
  return RowBlocks::step(
      std::make_shared<FunctionBlocks>(function, rows, input, output, device.simd), 2,
      device.machine, arrays);
}

}  // namespace sporkle::builtin
#endif
