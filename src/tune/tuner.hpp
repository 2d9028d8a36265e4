// Decides how an operation runs on one device: by measurement if it has been tuned, and otherwise
// by the cost model, so that a new shape never waits for a search.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "sporkle/tune.hpp"
#include "tune/preference.hpp"
#include "tune/results.hpp"
#include "tune/trial.hpp"
#include "tune/vetting.hpp"
#include "tune/workbench.hpp"

namespace sporkle::tuning {

struct Decision {
  plan::Candidate candidate;
  Explanation explanation;
};

/// Thread-safe. An `algorithm` that is not empty restricts the choice to that one.
class Tuner : Pinned {
 public:
  explicit Tuner(Workbench bench) : bench_(std::move(bench)) {}

  [[nodiscard]] const Workbench& bench() const { return bench_; }

  /// The best candidate that passes its first-use check with `sizes`, or else specialised. Throws
  /// if the device cannot hold the operands, or no algorithm both applies and is sound.
  Decision choose(const plan::Operation& operation, std::string_view algorithm,
                  plan::Sizes sizes = plan::Sizes::constants);
  /// What `choose` would give if nothing more proved wrong. It compiles and runs nothing.
  Decision foresee(const plan::Operation& operation, std::string_view algorithm);

  /// Does the slow part of choosing and planning for all of them ahead, on `threads`, which are not
  /// the workbench's. What fails here is left for `choose` to report.
  void prepare(std::span<const plan::Operation* const> operations, ThreadPool& threads);

  /// Measures the promising candidates that are not yet known, a few at a time, for as long as
  /// `go_on` says when given the fraction done.
  TuneResult tune(const plan::Operation& operation, std::string_view algorithm,
                  const std::function<bool(double)>& go_on);

  [[nodiscard]] Vetting& vetting() { return vetting_; }

  enum class Tuned : std::uint8_t { no, in_its_bucket, exactly };
  /// It reads the disk only once, and again after this process has stored a result.
  Tuned how_tuned(const plan::Operation& operation, std::string_view algorithm);

 private:
  /// These two run the first-use check for that kind of sizes, or with none go by what is known.
  Decision decide(const plan::Operation& operation, std::string_view algorithm,
                  std::optional<plan::Sizes> checked);
  std::string fault_of(const plan::Operation& operation, const plan::Candidate& candidate,
                       std::optional<plan::Sizes> checked);
  std::shared_ptr<const Catalogue> catalogue();
  /// A tuned job of the same form and bucket.
  std::optional<std::string> neighbour_of(const plan::Operation& operation,
                                          std::string_view algorithm);
  Preference preference(const plan::Operation& operation,
                        const std::vector<plan::Proposal>& proposals, std::string_view algorithm);
  /// The fastest candidate whose output is right becomes the winner.
  void run_heat(Trial& trial, const std::vector<plan::Candidate>& heat, Result& result) const;
  std::optional<Result> recall(const Subject& subject);
  void remember(const Subject& subject, const Result& result);

  Workbench bench_;
  Vetting vetting_{bench_};

  std::mutex mutex_;
  std::map<Subject, Result> unsaved_;  // Results that the disk would not take.
  std::shared_ptr<const Catalogue> catalogue_;
  std::uint64_t catalogued_at_ = 0;  // By results_stored().
};

}  // namespace sporkle::tuning
