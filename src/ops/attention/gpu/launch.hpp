// What the GPU's kernels share on the host. problem.glsl is its other half.
#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "ops/attention/algorithms.hpp"
#include "plan/cost_model.hpp"

namespace sporkle::attention {

/// How a problem is divided among workgroups. With several splits of the keys, each leaves a record
/// for each query, and a second launch merges those.
struct Tiling {
  std::int64_t threads;
  std::int64_t queries;
  std::int64_t keys;     ///< At each step of its loop.
  std::int64_t columns;  ///< Of the output. Each tile of them works out the scores anew.
  /// A choice of the algorithm's own, which is part of its shader.
  std::int64_t variant = 0;
  std::int64_t splits = 1;

  static Tiling of(const plan::Configuration& configuration, std::string_view variant_name);
  [[nodiscard]] plan::Configuration configuration(std::string_view variant_name) const;

  [[nodiscard]] std::int64_t groups(const Problem& problem) const;
  /// Of one workgroup's loop.
  [[nodiscard]] std::int64_t steps(const Problem& problem) const;
};

/// One of the shaders, and how to plan for it.
struct TiledShader {
  const hal::Shader& shader;
  std::string_view variant_name{};
  /// The elements of a key or a value that a thread reads at once, up to 16 bytes.
  std::int64_t key_unit_size = 4;
  bool uses_matrix_units = false;

  /// Those that the problem and the device allow, with one split.
  std::vector<Tiling> (*tilings)(const Problem&, const hal::Capabilities&);
  /// The longest loop that the contract and the driver allow.
  std::int64_t (*most_steps)(const Problem&, const Tiling&, const hal::Capabilities&);
  /// All but the count of workgroups and the footprint.
  plan::Workload (*workload)(const Problem&, const Tiling&, const hal::Capabilities&);
  /// Beyond those of the files that all the shaders include.
  std::vector<hal::GlslSource::Constant> (*constants)(const Problem&, const Tiling&,
                                                      const hal::Capabilities&);

  /// If `like` is given, only those with its shaders.
  [[nodiscard]] std::vector<plan::Estimate> configurations(
      const Problem& problem, const hal::Capabilities& device,
      const plan::Configuration* like = nullptr) const;
  [[nodiscard]] plan::Recipe recipe(const Problem& problem,
                                    const plan::Configuration& configuration,
                                    const hal::Capabilities& device, plan::Sizes sizes) const;
};

/// The least multiple of `unit` with which tiles of at most `most` columns cover a head evenly.
std::int64_t even_columns(const Problem& problem, std::int64_t most, std::int64_t unit);

/// `refusal` may be null, if only the want of a tile refuses.
template <const TiledShader& kShader>
Algorithm algorithm_of(std::string_view name, decltype(Algorithm::refusal) refusal = nullptr) {
  constexpr auto kAll = +[](const Problem& problem, const hal::Capabilities& device) {
    return kShader.configurations(problem, device);
  };
  return {.name = name,
          .code = hal::Code::glsl,
          .refusal = refusal != nullptr ? refusal : refuse_without<kAll>,
          .configurations = kAll,
          .recipe =
              [](const Problem& problem, const plan::Configuration& configuration,
                 const hal::Capabilities& device, plan::Sizes sizes) {
                return kShader.recipe(problem, configuration, device, sizes);
              },
          .fit = [](const Problem& problem, const plan::Configuration& like,
                    const hal::Capabilities& device) -> std::optional<plan::Estimate> {
            const std::vector<plan::Estimate> all = kShader.configurations(problem, device, &like);
            if (all.empty()) return std::nullopt;
            return std::ranges::min(all, {}, &plan::Estimate::seconds);
          },
          .relatives = [](const Problem& problem, const plan::Configuration& /*owner*/,
                          const hal::Capabilities& device) { return kAll(problem, device); }};
}

}  // namespace sporkle::attention
