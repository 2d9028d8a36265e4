// What the chooser knows of one operation. Only the chooser, under its lock, touches it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/operation.hpp"
#include "schedule/chooser.hpp"

namespace sporkle::schedule {

/// A job on one device.
struct Standing : Outlook {
  /// Enough to get past the first, which pays for memory and recording.
  static constexpr int kFewestTrialCalls = 3;
  static constexpr int kMostTrialCalls = 15;

  /// Short calls need more, since an idle device's threads and caches take a while to warm up.
  static int trial_calls(double call_seconds);

  Standing(const Job& job, const hal::Adapter& adapter, const std::string& device_key,
           hal::DiskCache& cache);

  void add(double seconds);
  /// The least of the last calls, one more than a trial has, since all that disturbs a call makes
  /// it longer.
  [[nodiscard]] double seen_seconds() const;
  [[nodiscard]] bool is_measured() const { return calls >= kFewestTrialCalls; }

  std::int64_t calls = 0;
  std::optional<int> calls_on_trial = 0;             ///< None between trials.
  std::array<double, kMostTrialCalls + 1> recent{};  ///< The latest first.
  bool must_be_tried = false;                        ///< However poor its forecast.
  std::string refusal;                               ///< Why it can never run the job.
  std::string failure;                               ///< Why it could not, lately.
};

struct Job {
  Estimator estimate;

  std::int64_t calls = 0;
  std::vector<Standing> standings{};  ///< In the order of the chooser's contenders.
};

/// By the tuner's results, or else the cost model.
Estimator estimator_of(std::shared_ptr<const plan::Operation> operation, std::string algorithm,
                       Weights weights);

}  // namespace sporkle::schedule
