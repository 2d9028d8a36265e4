#include "ops/gemm/gpu/arguments.hpp"

#include <limits>
#include <utility>

#include "core/math.hpp"

namespace sporkle::linalg {

Arguments::Arguments(const hal::Shader& shader, plan::Sizes sizes)
    : shader_(&shader), is_size_free_(sizes == plan::Sizes::parameters) {
  add_constant("SIZE_FREE", flag(is_size_free_));
}

Arguments& Arguments::constants(List constants) {
  for (const auto& [name, value] : constants) add_constant(name, value);
  return *this;
}

Arguments& Arguments::sizes(List sizes) {
  for (const auto& [name, value] : sizes) {
    if (is_size_free_) {
      add_parameter(name, static_cast<std::uint32_t>(value));
    } else {  // The shader takes the bits as unsigned again.
      add_constant(name, static_cast<std::int32_t>(value));
    }
  }
  return *this;
}

Arguments& Arguments::divisors(List divisors) {
  if (!is_size_free_) return *this;
  for (const auto& [name, value] : divisors) {
    add_parameter(name,
                  std::numeric_limits<std::uint32_t>::max() / static_cast<std::uint32_t>(value));
  }
  return *this;
}

Arguments& Arguments::use_matrix_units() {
  uses_matrix_units_ = true;
  return *this;
}

plan::Step Arguments::step(std::vector<plan::Slot> bindings, const plan::Workload& workload,
                           const hal::Capabilities& device) const {
  hal::GlslSource source{.shader = shader_,
                         .constants = hal::Constants(std::span(constants_).first(constant_count_)),
                         .uses_matrix_units = uses_matrix_units_};
  plan::Step step = plan::make_step(std::move(source), std::move(bindings), workload, device);
  step.parameters = parameters_;
  return step;
}

void Arguments::add_constant(std::string_view name, std::int64_t value) {
  constants_.at(constant_count_++) = {name, value};
}

// The constant of that name says where the value is.
void Arguments::add_parameter(std::string_view name, std::uint32_t value) {
  add_constant(name, static_cast<std::int64_t>(parameter_count_));
  parameters_.at(parameter_count_++) = value;
}

plan::Workload streaming(std::int64_t threads, std::int64_t accesses, std::size_t access_bytes) {
  const auto count = static_cast<double>(accesses);
  const double bytes = count * static_cast<double>(access_bytes);
  return {.groups = ceil_div(threads, kElementThreads),
          .operations = kElementThreads * (bytes + 16),
          .bytes = kElementThreads * bytes,
          .round_trips = 1 + (count / 8),
          .footprint = static_cast<double>(threads) * bytes,
          .threads = kElementThreads,
          .registers_per_thread = 32};
}

}  // namespace sporkle::linalg
