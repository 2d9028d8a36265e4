// All that measuring and scheduling know of an operator: one validated problem, the ways of solving
// it, and how to tell a right answer.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "core/thread_pool.hpp"
#include "device/capabilities.hpp"
#include "plan/recipe.hpp"
#include "sporkle/array.hpp"
#include "sporkle/report.hpp"

namespace sporkle::plan {

struct Operand {
  enum class Role : std::uint8_t { input, weights, output };

  std::string_view name;
  Role role;
  Shape shape;
  DType dtype;
  float deviation = 1;  ///< Of random values that keep the output near 1.
  /// If normal values would not suit it: makes those that do, from as many of float32.
  std::function<Array(const Array&)> from_normals{};

  /// Values for the whole operand, or for fewer places along its inner axes.
  [[nodiscard]] Array random_values(const Shape& own, std::uint64_t seed,
                                    ThreadPool& threads) const;
};

/// How an operand's values repeat in a first-use check. Where the inputs repeat, so does the right
/// output, and the reference for a few periods judges all of it.
struct Repetition {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t stride = 1;  ///< In elements. Zero broadcasts.
    /// Zero if nothing repeats. An odd prime keeps a wrong index from finding the right value.
    std::int64_t period = 0;
    /// Only in an output: the places before it begins to repeat, such as those that read padding.
    std::int64_t lead = 0;
  };

  std::vector<Axis> axes;   ///< In any order. No two elements overlap, but by a stride of zero.
  std::int64_t origin = 0;  ///< The first element's place in the operand.
};

/// An extent less as many periods as can be cut from it. One stays, as do `lead` places before it
/// and `trail` after it.
constexpr std::int64_t shortened(std::int64_t extent, std::int64_t period, std::int64_t lead = 0,
                                 std::int64_t trail = 0) {
  const std::int64_t least = lead + period + trail;
  return extent <= least ? extent : least + ((extent - least) % period);
}

/// An algorithm's tunable parameters.
struct Configuration {
  struct Parameter {
    std::string_view name;
    std::int64_t value;

    bool operator==(const Parameter&) const = default;
  };

  std::vector<Parameter> parameters;

  std::int64_t operator[](std::string_view name) const;
  /// For a parameter that only some configurations name.
  [[nodiscard]] std::int64_t value_or(std::string_view name, std::int64_t fallback) const;
  /// Whether the two have the same parameters, whatever their values.
  [[nodiscard]] bool has_names_of(const Configuration& other) const;
  bool operator==(const Configuration&) const = default;
};

struct Candidate {
  std::string_view algorithm;
  Configuration configuration;
  double predicted_seconds = 0;

  [[nodiscard]] Choice describe() const;
  [[nodiscard]] bool is(const Candidate& other) const {
    return algorithm == other.algorithm && configuration == other.configuration;
  }
};

/// What one algorithm offers for a problem on a device.
struct Proposal {
  std::string_view algorithm;
  std::vector<Candidate> candidates;  ///< The best guess comes first. Empty if it does not apply.
  std::string refusal;                ///< Then, why not.
};

/// Host copies of the operands, by slot.
using Values = std::span<const std::optional<ArrayView>>;

/// The sizes of an operation that may change from call to call. Those that it lacks are 1.
using Extents = std::array<std::int64_t, 4>;

class Operation : Pinned {
 public:
  virtual ~Operation() = default;

  /// Begins error messages.
  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Spells out the whole problem. Stored tuning results are found by it, so the spelling of a
  /// problem never changes: a new option is left out while it has its default.
  [[nodiscard]] virtual std::string key() const = 0;

  /// The key without the sizes that may change from call to call. Operations of one form can share
  /// their size-free kernels.
  [[nodiscard]] virtual std::string form() const = 0;

  /// Whether the two have one form. It is far quicker than spelling them.
  [[nodiscard]] virtual bool has_form_of(const Operation& other) const = 0;

  /// A candidate for one operation serves any other with the same form and extents.
  [[nodiscard]] virtual Extents extents() const = 0;

  /// An operation of the same form with about `factor` times the work, or as little as it can have.
  [[nodiscard]] virtual std::unique_ptr<Operation> scaled(double factor) const = 0;

  /// The same problem with whole periods cut out of its axes. Given operands that repeat alike, it
  /// has each of this one's distinct outputs.
  [[nodiscard]] virtual std::unique_ptr<Operation> miniature() const { return scaled(1); }

  /// For each operand, with the same axes and periods as in the miniature. With no axes, the
  /// operand is dense, and nothing in it repeats.
  [[nodiscard]] virtual Repetition repetition(Slot /*slot*/) const { return {}; }

  /// By slot. An optional operand that was not given leaves a gap.
  [[nodiscard]] virtual std::vector<std::optional<Operand>> operands() const = 0;

  [[nodiscard]] virtual double flops() const = 0;

  /// One for each of the operator's algorithms.
  [[nodiscard]] virtual std::vector<Proposal> proposals(const hal::Capabilities& device) const = 0;

  /// The best of the candidates that have the packing and the size-free shaders of `like`, which is
  /// for another operation of this form. There may be none. On a GPU it takes about a microsecond.
  [[nodiscard]] virtual std::optional<Candidate> fit(const Candidate& like,
                                                     const hal::Capabilities& device) const = 0;

  /// The candidates that can read the weights as `owner` packs them, whatever their shaders. The
  /// best comes first.
  [[nodiscard]] virtual std::vector<Candidate> relatives(const Candidate& owner,
                                                         const hal::Capabilities& device) const = 0;

  /// In native code, a candidate also serves a similar size of its form.
  [[nodiscard]] virtual Recipe recipe(const Candidate& candidate, const hal::Capabilities& device,
                                      Sizes sizes = Sizes::constants) const = 0;

  /// Compares the output among `values` with the reference.
  [[nodiscard]] virtual Check check(Values values, ThreadPool& threads) const = 0;

  /// The sizes at which this form's size-free kernels are checked. Between them they have whole
  /// tiles and partial ones, a batch, and sums of many steps. Some kernels take only long sums or
  /// few outputs, so `factor` scales the extent that decides that. With none, it is this size.
  [[nodiscard]] virtual std::vector<std::unique_ptr<Operation>> specimens(double /*factor*/) const {
    return {};
  }
};

}  // namespace sporkle::plan
