// For a device that takes only the kernel language. portable_attention.f90 explains it.
#include <algorithm>
#include <limits>
#include <ranges>

#include "core/elements.hpp"
#include "ops/attention/algorithms.hpp"
#include "ops/conv/portable/portable_conv.hpp"
#include "ops/kernel/code.hpp"
#include "plan/cost_model.hpp"
#include "shaders/portable_attention.hpp"
#include "shaders/portable_merge.hpp"

namespace sporkle::attention {
namespace {

constexpr std::int64_t kBlockKeys = 16;
constexpr std::int64_t kMostBlocks = 128;  // In one total.

std::int64_t width_of(const Problem& p) {
  return std::min<std::int64_t>(p.value_depth, 64);
}

std::size_t portable_record_bytes(const Problem& p, std::int64_t splits) {
  return static_cast<std::size_t>(p.rows() * splits * (p.value_depth + 2)) * sizeof(float);
}

double portable_seconds(const Problem& p, std::int64_t splits, const hal::Machine& machine) {
  constexpr std::int64_t kThreads = kernel::kDefaultThreads;
  constexpr double kPerProduct = 4;
  const double keys = as_double(ceil_div(p.keys, splits));
  const double products = kThreads * keys * as_double(p.depth + width_of(p));
  const plan::Workload workload{
      .groups = ceil_div(p.rows() * splits * ceil_div(p.value_depth, width_of(p)), kThreads),
      .operations = (products + as_double(kThreads * 8 * width_of(p))) * kPerProduct,
      .bytes = products * sizeof(float) / as_double(std::min(p.queries, kThreads)),
      .round_trips = (2 * keys) + as_double(splits),
      .footprint = p.bytes() + static_cast<double>(portable_record_bytes(p, splits)),
      .threads = kThreads,
      .registers_per_thread = 64};
  return plan::predict_seconds(workload, machine) + machine.launch_seconds;
}

std::vector<plan::Estimate> portable_configurations(const Problem& p,
                                                    const hal::Capabilities& device) {
  // Should the driver unroll no loop.
  const std::int64_t most_keys = std::min(
      kBlockKeys * kMostBlocks, device.max_loop_iterations / 2 / (p.depth + (2 * width_of(p)) + 8));
  if (most_keys < 1) return {};
  std::vector<plan::Estimate> estimates;
  for (std::int64_t splits = ceil_div(p.keys, most_keys);
       portable_record_bytes(p, splits) <= device.max_buffer_bytes; splits *= 2) {
    estimates.push_back({{{{"splits", splits}}}, portable_seconds(p, splits, device.machine)});
    if (splits * kBlockKeys >= p.keys || splits >= kMostBlocks / 2 ||
        portable_record_bytes(p, 2 * splits) > device.max_scratch_bytes)
      break;
  }
  return estimates;
}

std::string form_module(const Problem& p) {
  const auto listed = [&](auto member) {
    const auto number = [&](const Mask& mask) { return static_cast<int>(mask.*member); };
    return fmt::format("{}", fmt::join(p.masks | std::views::transform(number), ", "));
  };
  return fmt::format(
      "module form\ninteger, parameter :: depth = {}, value_depth = {}, width = {}, "
      "block_keys = {}, guard = {}\ninteger, parameter :: kinds(3) = [{}], hides_if(3) = [{}]\n"
      "integer, parameter :: before(3) = [{}], after(3) = [{}]\nend module\n",
      p.depth, p.value_depth, width_of(p), kBlockKeys, static_cast<int>(p.guard),
      listed(&Mask::kind), listed(&Mask::hides_if), listed(&Mask::before), listed(&Mask::after));
}

builtin::Definition attending(const Problem& p) {
  builtin::Definition definition{form_module(p) + std::string(shaders::portable_attention.text)};
  for (plan::Slot slot = 0; const char* const array : {"q", "k", "v", "a", "b", "c"}) {
    const DType dtype = p.dtype_of(slot++);
    definition.store_as(array, dtype == DType::boolean ? DType::uint8 : dtype);
    if (is_float(dtype)) continue;
    const std::size_t declaration =
        definition.source.find(fmt::format("real, intent(in) :: {}(", array));
    definition.source.replace(declaration, std::string_view("real").size(), "integer");
  }
  return definition;
}

void add_strides(const Strides& strides, std::vector<double>& scalars) {
  const auto& [offset, batch, row, column] = strides;
  for (const std::int64_t number : {offset, batch[0], batch[1], batch[2], row, column})
    scalars.push_back(as_double(number));
}

plan::Recipe portable_recipe(const Problem& p, const plan::Configuration& configuration,
                             const hal::Capabilities& device, plan::Sizes /*sizes*/) {
  const std::int64_t splits = configuration["splits"];
  builtin::Frame frame(plan::Sizes::parameters);
  plan::Recipe recipe{.scratch_bytes = {portable_record_bytes(p, splits)}};
  const std::vector<double> extents{as_double(p.heads()), as_double(p.batch[1]),
                                    as_double(p.batch[2]), as_double(p.queries)};

  std::vector<double> scalars = extents;
  scalars.insert(scalars.end(), {as_double(p.keys), as_double(splits)});
  std::vector<builtin::Operand> arrays;
  for (const plan::Slot slot : p.slots())
    arrays.push_back({slot == kOutput ? plan::kScratch : slot});
  for (plan::Slot slot = 0; slot < kOutput; ++slot) add_strides(p.strides.at(slot), scalars);
  scalars.insert(scalars.end(), {p.scale, -std::numeric_limits<double>::infinity()});
  for (const Mask& mask : p.masks) scalars.push_back(mask.fill);
  recipe.run.push_back(conv::portable_kernel(attending(p), device).bind(frame, scalars, arrays));
  recipe.run.back().predicted_seconds = portable_seconds(p, splits, device.machine);

  builtin::Definition merging{form_module(p) + std::string(shaders::portable_merge.text)};
  merging.store_as("y", p.dtype);
  scalars = extents;
  scalars.push_back(as_double(splits));
  add_strides(p.strides[kOutput], scalars);
  arrays = {{plan::kScratch}, {kOutput}};
  recipe.run.push_back(conv::portable_kernel(merging, device).bind(frame, scalars, arrays));
  std::move(frame).finish(recipe);
  return recipe;
}

}  // namespace

Algorithm portable_streaming() {
  return {"streaming", hal::Code::plain_glsl, refuse_without<portable_configurations>,
          portable_configurations, portable_recipe};
}

}  // namespace sporkle::attention
