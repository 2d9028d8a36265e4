// Times one of the probe's kernels with the device's clock held up, and checks what it wrote.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/pinned.hpp"
#include "plan/plan.hpp"
#include "tune/workbench.hpp"

namespace sporkle::probing {

/// A kernel and its buffers.
struct Experiment {
  std::string_view name;
  hal::Source source;
  plan::Operands buffers;  ///< The output comes first.
  std::int64_t words_per_group = 0;
  /// Whether the output of so many workgroups is right, as uint32 words.
  std::function<bool(const Array& output, std::int64_t groups)> is_right;

  double flops_per_group = 0;
  /// For one whose first launch may be long, so that it can be cut.
  double bytes_per_group = 0;
  std::int64_t most_groups = 0;  ///< That the output holds, for one that grows.
  hal::Parameters parameters{};
  std::vector<std::shared_ptr<const hal::Buffer>> owned{};  ///< The other buffers outlive it.
};

class Rig : Pinned {
 public:
  explicit Rig(const tuning::Workbench& bench) : bench_(bench) {}

  [[nodiscard]] hal::Runtime& runtime() const { return bench_.runtime; }
  [[nodiscard]] const hal::Capabilities& device() const { return runtime().capabilities(); }
  [[nodiscard]] ThreadPool& threads() const { return *bench_.threads; }

  [[nodiscard]] hal::Lease allocate_words(std::int64_t words) const;
  [[nodiscard]] hal::Lease upload(const ArrayView& values) const;
  [[nodiscard]] std::unique_ptr<plan::Plan> plan(const Experiment& experiment,
                                                 std::int64_t groups) const;

  /// One launch, timed by the device's clock.
  [[nodiscard]] std::unique_ptr<hal::Replay> record(const plan::Plan& plan,
                                                    const Experiment& experiment) const;

  /// The time of one submission of so many launches, with or without timestamps.
  [[nodiscard]] double time_once(const Experiment& experiment, std::int64_t groups,
                                 int launches = 1) const;

  /// The fewest workgroups, doubling from `least` up to `most`, that take `seconds`.
  [[nodiscard]] std::int64_t groups_for(const Experiment& experiment, double seconds,
                                        std::int64_t least, std::int64_t most) const;

  /// Raises the clock with this launch, and from now on raises it again before each timing.
  void keep_awake_with(const Experiment& experiment, std::int64_t groups);

  /// The median time of a launch, among others back to back.
  double seconds(const Experiment& experiment, std::int64_t groups);

  /// Poisons the output, calls `launch`, and throws DeviceError if the output is then wrong.
  void checking(const Experiment& experiment, std::int64_t groups,
                const std::function<void()>& launch) const;
  void require_right(const Experiment& experiment, const Array& output, std::int64_t groups) const;

  void wake();

 private:
  const tuning::Workbench& bench_;
  std::unique_ptr<plan::Plan> reference_;
  plan::Operands reference_buffers_{};
  double reference_seconds_ = 0;
};

}  // namespace sporkle::probing
