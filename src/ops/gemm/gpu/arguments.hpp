// What the host gives a shader. declarations.glsl is its other half.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "device/source.hpp"
#include "plan/cost_model.hpp"
#include "plan/recipe.hpp"

namespace sporkle::linalg {

/// The workgroup size of the kernels that have one thread per element.
constexpr std::int64_t kElementThreads = 256;

/// Gathers a shader's constants and sizes. The sizes become constants too, or else launch
/// parameters, so that one program serves them all.
class Arguments {
 public:
  using List = std::initializer_list<hal::GlslSource::Constant>;

  Arguments(const hal::Shader& shader, plan::Sizes sizes);

  Arguments& constants(List constants);
  /// For `SIZE(NAME)` in the shader, the name here is SIZE_NAME.
  Arguments& sizes(List sizes);
  /// For `QUOTIENT(n, NAME)`, the name is RECIPROCAL_NAME and the value is the divisor.
  Arguments& divisors(List divisors);
  Arguments& use_matrix_units();

  [[nodiscard]] plan::Step step(std::vector<plan::Slot> bindings, const plan::Workload& workload,
                                const hal::Capabilities& device) const;

 private:
  static constexpr std::size_t kMostConstants = 96;

  void add_constant(std::string_view name, std::int64_t value);
  void add_parameter(std::string_view name, std::uint32_t value);

  const hal::Shader* shader_;
  std::array<hal::GlslSource::Constant, kMostConstants> constants_{};
  std::size_t constant_count_ = 0;
  bool uses_matrix_units_ = false;
  bool is_size_free_;
  hal::Parameters parameters_{};
  std::size_t parameter_count_ = 0;
};

constexpr std::int64_t flag(bool value) {
  return value ? 1 : 0;
}

/// A launch in which each thread makes so many independent accesses of `access_bytes`.
plan::Workload streaming(std::int64_t threads, std::int64_t accesses,
                         std::size_t access_bytes = sizeof(float));

}  // namespace sporkle::linalg
