// Operands whose values repeat, as a plan::Repetition says: making them, and reading them back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "device/runtime.hpp"
#include "plan/operation.hpp"

namespace sporkle::tuning {

/// An operand of an operation, paired with the same one of its miniature.
class RepeatingOperand {
 public:
  RepeatingOperand(const plan::Operation& operation, const plan::Operation& miniature,
                   plan::Slot slot);

  [[nodiscard]] bool is_output() const { return whole_.role == plan::Operand::Role::output; }
  [[nodiscard]] std::size_t bytes() const;

  /// An input's random values.
  struct Values {
    Array small;  ///< The miniature's operand.
    Array start;  ///< The operation's, up to where its outermost axis begins to repeat.
  };
  [[nodiscard]] Values make_values(std::uint64_t seed, ThreadPool& threads) const;
  void upload(hal::Runtime& runtime, const hal::Buffer& buffer, const Array& start) const;

  /// Fills an output with NaN, so that an element which no kernel writes is wrong.
  void poison(hal::Runtime& runtime, const hal::Buffer& buffer) const;
  /// An output's elements. If it is large, whole periods are left out of its outermost axis. That
  /// leaves both ends, and so every tile's every place and all edges, and some stretches between.
  [[nodiscard]] Array download(hal::Runtime& runtime, const hal::Buffer& buffer) const;

  /// What was downloaded, reduced to the miniature's output.
  struct Occurrences {
    Array first;  ///< The first occurrence of each element.
    /// The occurrence that is farthest from that. It is absent if all have the same bits.
    std::optional<Array> farthest{};
  };
  [[nodiscard]] Occurrences occurrences(const Array& downloaded) const;

  /// An axis of both operands.
  struct Axis : plan::Repetition::Axis {
    std::int64_t small_extent = 1;
    std::int64_t small_stride = 1;

    /// The places at its end that do not repeat.
    [[nodiscard]] std::int64_t trail() const { return small_extent - lead - period; }
  };

 private:
  /// The places of the outermost axis that `download` leaves out.
  [[nodiscard]] std::int64_t skipped() const;

  plan::Operand whole_;
  Shape small_shape_;
  std::vector<Axis> axes_;  // The outermost first. Each has a period, and there is at least one.
  std::int64_t origin_;
  std::int64_t small_origin_;
};

}  // namespace sporkle::tuning
