// Attention on the CPU. A workgroup takes some queries of one head, and passes the keys by in
// blocks that stay in the cache.
//
// `tiled` runs the convolution's microkernel with its vectors along the queries. It gives the
// scores and the sums transposed, so that no key is transposed and no vector's lanes are combined.
// Several panels of queries may share each block, which is then fetched and converted once.
// `streaming` has one query, as a decoder's step does, and reads float32 keys and values in place.
#include "ops/attention/algorithms.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "core/elements.hpp"
#include "ops/attention/cpu/online_softmax.hpp"
#include "ops/conv/cpu/panel.hpp"
#include "ops/matmul/cpu/gemv_simd.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::attention {
namespace {

using Range = OnlineSoftmax::Range;

constexpr std::int64_t kMostPanels = 8;

/// Hands out scratch memory in whole cache lines. With no memory, it only counts.
struct ScratchParts {
  std::byte* memory = nullptr;
  std::size_t bytes = 0;

  template <class T>
  T* take(std::int64_t count) {
    const std::size_t first = bytes;
    bytes += static_cast<std::size_t>(round_up(count, conv::kLine)) * sizeof(T);
    return memory != nullptr ? reinterpret_cast<T*>(memory + first) : nullptr;
  }
};

class HostKernel final : public hal::NativeKernel {
 public:
  /// With one query to a workgroup, it streams.
  HostKernel(const Problem& problem, std::int64_t queries, hal::Simd simd)
      : problem_(problem),
        set_(simd),
        simd_(conv::simd_kernels(simd)),
        gemv_(matmul::gemv_kernels(simd)),
        queries_(queries),
        width_(std::min<std::int64_t>(queries, simd_.lanes * simd_.max_vectors)),
        keys_(conv::even_part(problem.keys, queries == 1 ? 128 : 96)),
        longest_(std::max(problem.depth, problem.value_depth)) {}

  [[nodiscard]] plan::Workload workload(const hal::Machine& machine) const {
    constexpr double kWorkgroupStart = 600;  // Cycles, as are the rest.
    constexpr double kPerVectorOfScores = 18;
    const Problem& p = problem_;
    const std::int64_t tiles = ceil_div(p.queries, queries_);
    const double lanes = as_double(simd_.lanes);
    const double elements = as_double(p.keys * (p.depth + p.value_depth));
    double cycles = 1.5 * elements / lanes;
    if (queries_ > 1) {
      const std::int64_t vectors = width_ / simd_.lanes;
      const double filled = as_double(round_up(p.queries, simd_.lanes)) / as_double(tiles * width_);
      cycles += filled * as_double(ceil_div(p.keys, keys_)) *
                (conv::multiply_cycles(simd_, vectors, keys_, p.depth) +
                 conv::multiply_cycles(simd_, vectors, p.value_depth, keys_));
    }
    cycles += as_double(p.keys * round_up(p.queries, width_) * (1 + p.count_masks())) /
              as_double(tiles) * kPerVectorOfScores / lanes;
    return {.groups = p.heads() * tiles,
            .operations = (cycles + kWorkgroupStart) * machine.lanes,
            .bytes = elements * sizeof(float) / as_double(tiles),
            .footprint = p.bytes()};
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    ScratchParts counter;
    divide(counter);
    return counter.bytes;
  }

  void run(const Buffers& buffers, std::int64_t workgroup, std::byte* scratch) const override {
    const Problem& p = problem_;
    const std::int64_t tiles = ceil_div(p.queries, queries_);
    const std::int64_t head = workgroup / tiles;
    const std::int64_t first = workgroup % tiles * queries_;
    const std::int64_t end = std::min(first + queries_, p.queries);
    ScratchParts parts{scratch};
    const Memory memory = divide(parts);
    const auto row_of = [&](plan::Slot slot, std::int64_t row) {
      return element_at(buffers.at(slot), p.dtype_of(slot),
                        p.start(slot, head) + (row * p.strides.at(slot).row));
    };
    const auto transposing = [&](plan::Slot slot, const Panel& panel) -> conv::Box {
      const std::int64_t columns = p.matrix_of(slot)[1];
      if (panel.pitch == 1) return {{1, 1, columns}, {0, 0, 1}, {0, 0, 1}};
      return {{1, columns, panel.range.count}, {0, 1, p.strides.at(slot).row}, {0, panel.pitch, 1}};
    };

    std::array<std::optional<Panel>, kMostPanels> panels;
    const auto for_each_panel = [&](const auto& visit) {
      for (std::optional<Panel>& panel : panels) {
        if (panel) visit(*panel);
      }
    };
    for (std::int64_t done = 0; first + done < end; done += width_) {
      const Range range{first + done, std::min(width_, end - first - done)};
      const std::int64_t pitch = width_ == 1 ? 1 : round_up(range.count, simd_.lanes);
      const Panel& panel = panels.at(static_cast<std::size_t>(done / width_))
                               .emplace(Panel{range,
                                              pitch,
                                              memory.queries + (done * p.depth),
                                              memory.totals + (done * p.value_depth),
                                              {p, set_, buffers, head, range, pitch}});
      if (range.count < pitch) std::fill_n(panel.queries, p.depth * pitch, 0.0F);
      simd_.load(transposing(kQueries, panel), row_of(kQueries, range.first), p.dtype,
                 panel.queries);
      std::fill_n(panel.totals, p.value_depth * pitch, 0.0);
    }
    if (width_ > 1) {
      for (std::int64_t key = 0; key < keys_; ++key) memory.key_offsets[key] = key * longest_;
      for (std::int64_t column = 0; column < longest_; ++column)
        memory.column_offsets[column] = column;
    }
    for (std::int64_t key = 0; key < p.keys; key += keys_) {
      const Range range{key, std::min(keys_, p.keys - key)};
      const Block keys = fetch(kKeys, row_of(kKeys, key), range.count, memory.keys);
      const Block values = fetch(kValues, row_of(kValues, key), range.count, memory.values);
      for_each_panel([&](Panel& panel) {
        multiply(keys, panel, memory);
        panel.softmax.weigh(range, memory.scores, memory.masks, memory.spare);
        multiply(values, panel, memory);
        softmax_kernels(set_).accumulate({memory.sums, p.value_depth, panel.pitch},
                                         panel.softmax.factors(), panel.totals);
      });
    }
    for_each_panel([&](const Panel& panel) {
      panel.softmax.normalise(panel.totals, memory.sums);
      simd_.store(transposing(kOutput, panel), memory.sums, row_of(kOutput, panel.range.first),
                  p.dtype);
    });
  }

 private:
  /// All that has a place for each query is transposed: the queries vary fastest.
  struct Memory {
    float* queries;
    float* scores;  ///< They become the weights.
    float* masks;
    float* spare;
    float* keys;
    float* values;
    float* sums;
    double* totals;
    std::int64_t* key_offsets;
    std::int64_t* column_offsets;
  };

  /// As many queries as the microkernel takes at once.
  struct Panel {
    Range range;
    std::int64_t pitch;
    float* queries;
    double* totals;
    OnlineSoftmax softmax;
  };

  /// Some keys or their values, as floats.
  struct Block {
    plan::Slot slot;
    const float* rows;
    std::int64_t count;
    std::int64_t pitch;
  };

  Memory divide(ScratchParts& parts) const {
    return {.queries = parts.take<float>(problem_.depth * queries_),
            .scores = parts.take<float>(keys_ * width_),
            .masks = parts.take<float>(keys_ * width_),
            .spare = parts.take<float>(keys_ * width_),
            .keys = parts.take<float>(keys_ * longest_),
            .values = parts.take<float>(keys_ * longest_),
            .sums = parts.take<float>(problem_.value_depth * width_),
            .totals = parts.take<double>(problem_.value_depth * queries_),
            .key_offsets = parts.take<std::int64_t>(keys_),
            .column_offsets = parts.take<std::int64_t>(longest_)};
  }

  Block fetch(plan::Slot slot, const void* rows, std::int64_t count, float* copy) const {
    const std::int64_t pitch = problem_.strides.at(slot).row;
    if (width_ == 1 && problem_.key_dtype == DType::float32)
      return {slot, static_cast<const float*>(rows), count, pitch};
    simd_.load({{1, count, problem_.matrix_of(slot)[1]}, {0, pitch, 1}, {0, longest_, 1}}, rows,
               problem_.key_dtype, copy);
    return {slot, copy, count, longest_};
  }

  // A block of keys gives the scores, and a block of values the sums.
  void multiply(const Block& block, const Panel& panel, const Memory& memory) const {
    const bool is_mixing = block.slot == kValues;
    const std::int64_t columns = problem_.matrix_of(block.slot)[1];
    const float* const factors = is_mixing ? memory.scores : panel.queries;
    float* const results = is_mixing ? memory.sums : memory.scores;
    const std::int64_t terms = is_mixing ? block.count : columns;
    const std::int64_t count = is_mixing ? columns : block.count;
    if (panel.pitch == 1) {
      (is_mixing ? gemv_.by_rows : gemv_.by_columns)({.a = factors,
                                                      .b = block.rows,
                                                      .pitch = block.pitch,
                                                      .terms = terms,
                                                      .columns = count,
                                                      .sums = results});
      return;
    }
    alignas(64) static constexpr std::array<float, OnlineSoftmax::kMostQueries> kZeros{};
    simd_.multiply_panel({.patch = block.rows,
                          .pixel_offsets = is_mixing ? memory.column_offsets : memory.key_offsets,
                          .pixels = count,
                          .term_offsets = is_mixing ? memory.key_offsets : memory.column_offsets,
                          .terms = terms,
                          .weights = factors,
                          .next_weights = factors,
                          .bias = kZeros.data(),
                          .sums = results,
                          .vectors = static_cast<int>(panel.pitch / simd_.lanes)});
  }

  Problem problem_;
  hal::Simd set_;
  const conv::SimdKernels& simd_;
  const matmul::GemvKernels& gemv_;
  std::int64_t queries_;  // In a workgroup.
  std::int64_t width_;    // The queries in a panel.
  std::int64_t keys_;     // In a block.
  std::int64_t longest_;  // Of the two depths.
};

plan::Estimate host_estimate(const Problem& problem, std::int64_t queries,
                             const hal::Capabilities& device) {
  const plan::Workload workload =
      HostKernel(problem, queries, device.simd).workload(device.machine);
  return {{{{"queries", queries}}}, plan::predict_seconds(workload, device.machine)};
}

std::vector<plan::Estimate> tiled_configurations(const Problem& problem,
                                                 const hal::Capabilities& device) {
  const conv::SimdKernels& simd = conv::simd_kernels(device.simd);
  std::vector<plan::Estimate> estimates;
  for (std::int64_t vectors = std::max<std::int64_t>(2 / simd.lanes, 1);
       vectors <= simd.max_vectors; ++vectors)
    estimates.push_back(host_estimate(problem, vectors * simd.lanes, device));
  const std::int64_t width = std::int64_t{simd.max_vectors} * simd.lanes;
  for (std::int64_t panels = 2; panels <= kMostPanels && panels / 2 * width < problem.queries;
       panels *= 2)
    estimates.push_back(host_estimate(problem, panels * width, device));
  return estimates;
}

std::vector<plan::Estimate> streaming_configurations(const Problem& problem,
                                                     const hal::Capabilities& device) {
  return {host_estimate(problem, 1, device)};
}

plan::Recipe host_recipe(const Problem& problem, const plan::Configuration& configuration,
                         const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const auto kernel = std::make_shared<HostKernel>(problem, configuration["queries"], device.simd);
  return {
      .run = {plan::make_step(kernel, problem.slots(), kernel->workload(device.machine), device)}};
}

}  // namespace

Algorithm cpu_tiled() {
  return {"tiled", hal::Code::native, plan::always_applies, tiled_configurations, host_recipe};
}

Algorithm cpu_streaming() {
  return {"streaming", hal::Code::native, plan::always_applies, streaming_configurations,
          host_recipe};
}

}  // namespace sporkle::attention
