#include "ops/attention/gpu/launch.hpp"

#include <algorithm>
#include <bit>
#include <numbers>
#include <string>

#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/merge_attention.hpp"

namespace sporkle::attention {
namespace {

using linalg::flag;
using Constant = hal::GlslSource::Constant;

// The constants of each slot. A constant's name must keep its address.
struct SlotNames {
  std::array<std::string, 6> strides;
  std::array<std::string, 6> mask;

  explicit SlotNames(const std::string& operand)
      : strides{operand + "_OFFSET",   operand + "_BY_OUTER", operand + "_BY_MIDDLE",
                operand + "_BY_INNER", operand + "_BY_ROW",   operand + "_BY_COLUMN"},
        mask{operand + "_KIND",      operand + "_PER_WORD", operand + "_HIDES_IF",
             operand + "_FILL_BITS", operand + "_BEFORE",   operand + "_AFTER"} {}
};

const SlotNames& names_of(plan::Slot slot) {
  static const auto* const kNames =
      new std::array{SlotNames("QUERY"), SlotNames("KEY"),   SlotNames("VALUE"), SlotNames("MASK0"),
                     SlotNames("MASK1"), SlotNames("MASK2"), SlotNames("OUTPUT")};
  return kNames->at(slot);
}

/// The sizes of both launches: constants or, if they are size-free, places in a table.
struct SizeTable {
  std::vector<Constant> constants;
  std::vector<std::uint32_t> words;

  SizeTable(const Problem& p, std::int64_t splits, plan::Sizes sizes) {
    const bool is_free = sizes == plan::Sizes::parameters;
    constants.push_back({"SIZE_FREE", flag(is_free)});
    const auto add = [&](std::string_view name, std::int64_t value) {
      constants.push_back({name, is_free ? std::ssize(words) : static_cast<std::int32_t>(value)});
      if (is_free) words.push_back(static_cast<std::uint32_t>(value));
    };
    add("SIZE_MIDDLE", p.batch[1]);
    add("SIZE_INNER", p.batch[2]);
    add("SIZE_QUERIES", p.queries);
    add("SIZE_KEYS", p.keys);
    add("SIZE_ROWS", p.rows());
    add("SIZE_SPLITS", splits);
    for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
      const auto& [offset, batch, row, column] = p.strides.at(slot);
      const std::array values{offset, batch[0], batch[1], batch[2], row, column};
      for (std::size_t i = 0; i < values.size(); ++i)
        add(names_of(slot).strides.at(i), values.at(i));
    }
  }
};

std::int64_t words_in_access(const Problem& p, DType dtype, std::int64_t unit_size) {
  const auto bytes = std::min(p.alignment, unit_size) * static_cast<std::int64_t>(size_of(dtype));
  return std::max<std::int64_t>(bytes / 4, 1);
}

// For problem.glsl, softmax.glsl and output.glsl.
std::vector<Constant> shared_constants(const Problem& p, const SizeTable& table,
                                       std::int64_t threads, bool is_split) {
  const auto exponent =
      static_cast<float>(std::numbers::log2e * (p.scales_differences() ? p.scale : 1));
  std::vector<Constant> constants = table.constants;
  constants.insert(constants.end(), {{"THREADS", threads},
                                     {"DEPTH", p.depth},
                                     {"VALUE_DEPTH", p.value_depth},
                                     {"ALIGNMENT", p.alignment},
                                     {"HALF", flag(p.dtype == DType::float16)},
                                     {"KEY_HALF", flag(p.key_dtype == DType::float16)},
                                     {"QUERY_WORDS", words_in_access(p, p.dtype, 4)},
                                     {"GUARD", static_cast<std::int64_t>(p.guard)},
                                     {"EXPONENT_BITS", std::bit_cast<std::int32_t>(exponent)},
                                     {"SPLIT", flag(is_split)}});
  return constants;
}

void add_input_constants(const Problem& p, const Tiling& tiling, std::int64_t key_unit_size,
                         std::vector<Constant>& constants) {
  key_unit_size = std::min<std::int64_t>(key_unit_size, p.key_dtype == DType::float16 ? 8 : 4);
  constants.insert(
      constants.end(),
      {{"TILE_QUERIES", tiling.queries},
       {"TILE_KEYS", tiling.keys},
       {"TILE_COLUMNS", tiling.columns},
       {"KEY_UNIT_SIZE", key_unit_size},
       {"KEY_WORDS", words_in_access(p, p.key_dtype, key_unit_size)},
       {"SCALE_BITS", std::bit_cast<std::int32_t>(p.scales_differences() ? 1.0F : p.scale)}});
  for (plan::Slot slot = kMasks; const Mask& mask : p.masks) {
    const std::array<std::int64_t, 6> values{static_cast<std::int64_t>(mask.kind),
                                             static_cast<std::int64_t>(4 / size_of(mask.dtype)),
                                             flag(mask.hides_if),
                                             std::bit_cast<std::int32_t>(mask.fill),
                                             mask.before,
                                             mask.after};
    for (std::size_t i = 0; i < values.size(); ++i)
      constants.push_back({names_of(slot).mask.at(i), values.at(i)});
    ++slot;
  }
}

std::size_t record_bytes(const Problem& p, std::int64_t splits) {
  const std::int64_t floats = p.rows() * splits * (round_up(p.value_depth, 4) + 4);
  return splits == 1 ? 0 : static_cast<std::size_t>(floats) * sizeof(float);
}

plan::Workload merging(const Problem& p, std::int64_t splits) {
  return linalg::streaming(p.rows() * ceil_div(p.value_depth, 4), splits + 1, 4 * sizeof(float));
}

plan::Workload whole_workload(const TiledShader& shader, const Problem& p, const Tiling& tiling,
                              const hal::Capabilities& device) {
  plan::Workload workload = shader.workload(p, tiling, device);
  workload.groups = tiling.groups(p);
  workload.threads = tiling.threads;
  workload.footprint = p.bytes() + static_cast<double>(record_bytes(p, tiling.splits));
  return workload;
}

}  // namespace

Tiling Tiling::of(const plan::Configuration& c, std::string_view variant_name) {
  return {.threads = c["threads"],
          .queries = c["queries"],
          .keys = c["keys"],
          .columns = c["columns"],
          .variant = c.value_or(variant_name, 0),
          .splits = c.value_or("splits", 1)};
}

plan::Configuration Tiling::configuration(std::string_view variant_name) const {
  plan::Configuration result{
      {{"threads", threads}, {"queries", queries}, {"keys", keys}, {"columns", columns}}};
  if (!variant_name.empty()) result.parameters.push_back({variant_name, variant});
  if (splits > 1) result.parameters.push_back({"splits", splits});
  return result;
}

std::int64_t Tiling::groups(const Problem& p) const {
  return p.heads() * splits * ceil_div(p.queries, queries) * ceil_div(p.value_depth, columns);
}

std::int64_t Tiling::steps(const Problem& p) const {
  return ceil_div(ceil_div(p.keys, keys), splits);
}

std::int64_t even_columns(const Problem& p, std::int64_t most, std::int64_t unit) {
  return round_up(ceil_div(p.value_depth, ceil_div(p.value_depth, most)), unit);
}

// Keys are split to fill the device, or else no more than the longest loop demands.
std::vector<plan::Estimate> TiledShader::configurations(const Problem& p,
                                                        const hal::Capabilities& device,
                                                        const plan::Configuration* like) const {
  constexpr std::int64_t kGroupsPerCore = 4;
  std::vector<plan::Estimate> estimates;
  for (Tiling tiling :
       like != nullptr ? std::vector{Tiling::of(*like, variant_name)} : tilings(p, device)) {
    const std::int64_t longest = most_steps(p, tiling, device);
    if (longest < 1 || tiling.threads > device.max_threads ||
        workload(p, tiling, device).shared_bytes > device.shared_memory_bytes)
      continue;
    const bool must_split = like != nullptr && tiling.splits > 1;
    const std::int64_t tiles = ceil_div(p.keys, tiling.keys);
    tiling.splits = std::max(ceil_div(tiles, longest), std::int64_t{must_split ? 2 : 1});
    for (; record_bytes(p, tiling.splits) <= device.max_buffer_bytes; tiling.splits *= 2) {
      if (like != nullptr && !must_split && tiling.splits > 1) break;
      double seconds =
          plan::predict_seconds(whole_workload(*this, p, tiling, device), device.machine);
      if (tiling.splits > 1)
        seconds += plan::predict_seconds(merging(p, tiling.splits), device.machine);
      estimates.push_back({tiling.configuration(variant_name), seconds});
      if (tiling.splits >= tiles || tiling.groups(p) >= kGroupsPerCore * device.machine.cores)
        break;
    }
  }
  return estimates;
}

plan::Recipe TiledShader::recipe(const Problem& p, const plan::Configuration& configuration,
                                 const hal::Capabilities& device, plan::Sizes sizes) const {
  const Tiling tiling = Tiling::of(configuration, variant_name);
  const bool is_split = tiling.splits > 1;
  SizeTable table(p, tiling.splits, sizes);
  std::vector<Constant> list = shared_constants(p, table, tiling.threads, is_split);
  add_input_constants(p, tiling, key_unit_size, list);
  std::ranges::copy(constants(p, tiling, device), std::back_inserter(list));

  std::vector<plan::Slot> bindings = p.slots();
  if (is_split) bindings[kOutput] = plan::kScratch;
  bindings.push_back(table.words.empty() ? plan::kAbsent : plan::kPacked);
  plan::Recipe recipe;
  recipe.run.push_back(plan::make_step(hal::GlslSource{.shader = &shader,
                                                       .constants = hal::Constants(list),
                                                       .uses_matrix_units = uses_matrix_units,
                                                       .uses_subgroups = uses_matrix_units},
                                       bindings, whole_workload(*this, p, tiling, device), device));
  if (is_split) {
    std::ranges::fill_n(bindings.begin(), kOutput, plan::kAbsent);
    bindings[0] = plan::kScratch;
    bindings[kOutput] = kOutput;
    const plan::Workload merge = merging(p, tiling.splits);
    const hal::Constants own(shared_constants(p, table, merge.threads, false));
    recipe.run.push_back(plan::make_step(hal::GlslSource{&shaders::merge_attention, own},
                                         std::move(bindings), merge, device));
    recipe.scratch_bytes = {record_bytes(p, tiling.splits)};
  }
  recipe.packed_bytes = table.words.size() * sizeof(std::uint32_t);
  recipe.packed_words = std::move(table.words);
  return recipe;
}

}  // namespace sporkle::attention
