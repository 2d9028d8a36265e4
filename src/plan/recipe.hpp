// What an algorithm produces: the launches that solve one problem, with buffers named by slot.
// Writing a recipe compiles and allocates nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace sporkle::plan {

/// Names a buffer. A slot below kPacked is the operation's operand of that number.
using Slot = std::size_t;
constexpr Slot kPacked = Slot{1} << 30;  ///< Written by the pack steps, and kept.
constexpr Slot kScratch = kPacked + 1;   ///< The first of Recipe::scratch_bytes.
constexpr std::size_t kScratchSlots = 3;
constexpr Slot kArena = kScratch + kScratchSlots;  ///< The first of Recipe::arena_bytes.
constexpr Slot kAbsent = 2 * kPacked;              ///< A binding that the kernel does not use.
constexpr Slot kHeld = kAbsent + 1;                ///< The first of Recipe::held.

/// How a recipe's kernels learn the sizes of their operands. Both ways give the same bits.
enum class Sizes : std::uint8_t { parameters, constants };

/// One kernel over all of its workgroups, which must be independent: a plan may cut them into
/// several launches.
struct Step {
  hal::Source source;
  std::vector<Slot> bindings;
  std::int64_t groups = 0;
  double predicted_seconds = 0;
  std::uint32_t argument = 0;  ///< This and the rest are as in hal::Launch.
  std::array<std::uint32_t, 2> planes{1, 1};
  hal::Offsets offsets{};  ///< An empty binding may begin at its buffer's end.
  hal::Parameters parameters{};
  std::int64_t registers = 0;  ///< Predicted, for each thread.
  hal::Extents extents{};
  /// Its time depends on its data, so the prediction may be out by any factor.
  bool is_guess = false;
};

struct Recipe {
  std::vector<Step> pack{};  ///< Needed again only when the weights change.
  std::vector<Step> run{};
  std::size_t packed_bytes = 0;
  /// An algorithm's working memory, which keeps nothing between runs.
  std::array<std::size_t, kScratchSlots> scratch_bytes{};

  /// Names the packed form. Recipes for the same weights share it if their names are equal.
  std::string packing{};
  /// What the packed buffer begins with, if no step writes it first.
  std::vector<std::uint32_t> packed_words{};
  /// Further buffers, for a recipe that joins many operations.
  std::vector<std::shared_ptr<const hal::Buffer>> held{};
  /// The blocks in which such a recipe lays out its activations, each within the device's largest
  /// buffer. They keep nothing between runs.
  std::vector<std::size_t> arena_bytes{};

  /// If the steps can find their input wrong, the packed buffer begins with a hal::FaultRecord.
  std::size_t fault_words = 0;
  std::function<void(std::span<const std::uint32_t>)> raise_fault{};
  bool fault_spoils_outputs = false;

  /// First-use checks that were put off, so that they can run under no lock. Whoever would run the
  /// recipe calls them first, and if one fails, asks for the recipe again.
  std::vector<std::function<bool()>> checks{};
};

}  // namespace sporkle::plan
