// What the chooser knows of the jobs that it has met. Only the chooser, under its lock, touches it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/operation.hpp"
#include "schedule/chooser.hpp"

namespace sporkle::schedule {

/// A history on one device. Its outlook and its times are for calls of its own `work`.
struct Standing : Outlook {
  /// Enough to get past the first, which pays for memory and recording.
  static constexpr int kFewestTrialCalls = 3;
  static constexpr int kMostTrialCalls = 15;

  /// Short calls need more, since an idle device's threads and caches take a while to warm up.
  static int trial_calls(double call_seconds);

  Standing(const Job& job, const hal::Adapter& adapter, const std::string& device_key,
           hal::DiskCache& cache);

  /// What a call of so much work asks of the device.
  [[nodiscard]] Demand demand_for(double other_work) const;

  void add(double seconds);
  /// The least of the last calls, one more than a trial has, since all that disturbs a call makes
  /// it longer.
  [[nodiscard]] double seen_seconds() const;
  [[nodiscard]] bool is_measured() const { return calls >= kFewestTrialCalls; }

  double work;
  std::int64_t calls = 0;
  std::optional<int> calls_on_trial = 0;             ///< None between trials.
  std::array<double, kMostTrialCalls + 1> recent{};  ///< The latest first.
  bool is_best_case = false;   ///< The device had no rating when the job was estimated.
  bool must_be_tried = false;  ///< However poor its forecast.
  std::string refusal;         ///< Why it can never run the job.
  std::string failure;         ///< Why it could not, lately.
};

/// The jobs of one form and of like sizes.
struct History {
  std::int64_t calls = 0;
  std::vector<Standing> standings{};  ///< In the order of the chooser's contenders.
};

/// The jobs of one form.
struct Histories {
  std::map<int, History> by_size;  ///< By the power of two in their work.
  /// The contenders that have run one, and so have kernels for any size, or soon will.
  std::set<std::size_t> compiled;
};

/// An Estimator's answer for an operation: by the tuner's results, or else the cost model.
Outlook outlook_of(const plan::Operation& operation, const std::string& algorithm, Weights weights,
                   const hal::Adapter& adapter, const std::string& device_key,
                   hal::DiskCache& cache);

}  // namespace sporkle::schedule
