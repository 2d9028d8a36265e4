// A chain of reals and their 8-bit codes, or a copy, on a GPU that takes GLSL. Each thread moves 8
// or 16 bytes at once, and divides by reciprocals. The bits are those of chain_source.hpp's kernel,
// which serves the rest.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "ops/builtin/chain_function.hpp"
#include "ops/builtin/walk.hpp"

namespace sporkle::builtin {

/// How a walk is taken in vectors along its first axis. Each has a shader.
struct VectorWalk {
  enum class Access : std::uint8_t { vector, repeated, strided };

  /// The largest power of two that matters, of those that divide a walk's numbers.
  static constexpr std::int64_t kLargestGrain = 32;

  /// Empty unless the output's vectors are whole and aligned. It asks only whether a number is 0 or
  /// 1, and what its grain is.
  static std::optional<VectorWalk> of(std::int64_t extent, std::size_t rank,
                                      std::span<const Walk::Path> paths, std::int64_t most_lanes);

  std::int64_t lanes = 4;
  std::size_t rank = 1;
  std::array<Access, Walk::kMostPaths> accesses{};
  /// If an input is transposed: the axis along which it is dense. Threads take a `run` of vectors
  /// and then go along that, so that both sides use whole cache lines.
  std::size_t transposed = 0;
  std::int64_t run = 1;

  auto operator<=>(const VectorWalk&) const = default;
};

/// Thread-safe.
class VectorChain : Pinned {
 public:
  /// The form `suits`, and the device outlives it.
  VectorChain(const hal::Capabilities& device, MapForm form);

  static bool suits(const hal::Capabilities& device, const MapForm& form);
  [[nodiscard]] std::int64_t most_lanes() const;

  plan::Step bind(Frame& frame, const VectorWalk& vectors, const Walk& walk,
                  std::span<const MapInput> inputs) const;

 private:
  [[nodiscard]] std::string text_for(const VectorWalk& vectors) const;

  const hal::Capabilities& device_;
  MapForm form_;
  std::int64_t per_thread_;  // Vectors. A second keeps memory busy, if there is little arithmetic.
  std::optional<ChainFunction> function_;  // A copy has none, and nor has a cast.
  mutable std::mutex mutex_;
  mutable std::map<VectorWalk, hal::GlslSource> shaders_;
};

}  // namespace sporkle::builtin
