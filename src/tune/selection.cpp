#include "tune/selection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/math.hpp"
#include "core/shape.hpp"

namespace sporkle::tuning {
namespace {

constexpr std::size_t kMostKernels = 4;
constexpr double kWorthAKernel = 1.1;  // The least gain, at some size, for which one is compiled.
// The least mean gain for which weights are packed a second time. On a GPU any tile reads any
// other's panels, so that is only ever to take up Winograd or to leave it.
constexpr double kWorthRepacking = 1.08;
constexpr double kWorthRepackingOnHost = 1.15;
constexpr double kCannotRun = 100;  // The slowdown that is charged where a kernel does not fit.
constexpr double kNeedsASpare = 2;  // The same where none does, as with Winograd on huge images.

// One of the made-up sizes.
struct Rung {
  std::shared_ptr<const plan::Operation> operation;
  double weight;
  Candidates leaders;  // Each algorithm's best. The best of them comes first.
};

struct Cover {
  std::vector<Example> kernels;
  double slowdown = kCannotRun;  // The mean, against the best candidate for each rung.
};

bool keeps_weights(const plan::Operation& operation) {
  return std::ranges::any_of(operation.operands(), [](const auto& operand) {
    return operand && operand->role == plan::Operand::Role::weights;
  });
}

double volume_of(const plan::Operation& operation) {
  double volume = 1;
  for (const std::int64_t extent : operation.extents()) volume *= as_double(extent);
  return volume;
}

// Far sizes are less likely, and small ones also take less of a program's time.
double weight_of(double factor) {
  const double steps = std::log2(factor) / 2;
  return 1 / (1 + (steps < 0 ? 2 * steps * steps : steps));
}

// Past this, larger sizes would choose the same kernels.
bool fills_any_device(const plan::Operation& operation) {
  constexpr double kFlops = 2e10;
  return operation.flops() > kFlops ||
         std::ranges::any_of(operation.operands(), [](const auto& operand) {
           return operand && byte_count(operand->shape, operand->dtype) > 64 * kMiB;
         });
}

/// Picks a few kernels, by number, from a table of each one's slowdown at each rung.
class Picker {
 public:
  using Picks = std::vector<std::size_t>;

  Picker(std::vector<std::vector<double>> slowdowns, std::vector<double> weights)
      : slowdowns_(std::move(slowdowns)),
        weights_(std::move(weights)),
        with_none_(weights_.size(), kNeedsASpare) {
    for (const std::vector<double>& own : slowdowns_) {
      for (std::size_t rung = 0; rung < own.size(); ++rung) {
        if (own[rung] < kCannotRun) with_none_[rung] = kCannotRun;
      }
    }
  }

  // The first pick is a compromise for all sizes. Once others have taken the far ones over, a
  // kernel that suits the rest does better, so each new pick has the earlier ones chosen again.
  [[nodiscard]] Picks pick() const {
    Picks picks;
    while (picks.size() < kMostKernels) {
      const std::optional<std::size_t> next = best_beside(picks);
      if (!next) break;
      picks.push_back(*next);
      for (std::size_t place = 0; place + 1 < picks.size(); ++place) {
        Picks others = picks;
        others.erase(others.begin() + static_cast<std::ptrdiff_t>(place));
        if (const auto better = best_beside(others)) {
          others.insert(others.begin() + static_cast<std::ptrdiff_t>(place), *better);
          if (mean_of(others) < mean_of(picks)) picks = std::move(others);
        }
      }
    }
    return picks;
  }

  [[nodiscard]] double mean_of(const Picks& picks) const { return mean(least_of(picks)); }

 private:
  [[nodiscard]] std::vector<double> least_of(const Picks& picks) const {
    std::vector<double> least = with_none_;
    for (const std::size_t kernel : picks)
      std::ranges::transform(least, slowdowns_[kernel], least.begin(), std::ranges::min);
    return least;
  }

  [[nodiscard]] double mean(const std::vector<double>& slowdowns) const {
    return std::inner_product(weights_.begin(), weights_.end(), slowdowns.begin(), 0.0) /
           std::reduce(weights_.begin(), weights_.end());
  }

  // Of the kernels that are worth compiling as well as these, the one that leaves the least mean.
  [[nodiscard]] std::optional<std::size_t> best_beside(const Picks& picks) const {
    const std::vector<double> so_far = least_of(picks);
    std::vector<double> joined(so_far.size());
    std::optional<std::size_t> best;
    double least = kCannotRun;
    for (std::size_t kernel = 0; kernel < slowdowns_.size(); ++kernel) {
      const auto gains_little = [](double own, double other) {
        return own * kWorthAKernel >= other;
      };
      if (std::ranges::equal(slowdowns_[kernel], so_far, gains_little)) continue;
      std::ranges::transform(so_far, slowdowns_[kernel], joined.begin(), std::ranges::min);
      if (const double own = mean(joined); own < least) {
        best = kernel;
        least = own;
      }
    }
    return best;
  }

  std::vector<std::vector<double>> slowdowns_;
  std::vector<double> weights_;
  std::vector<double> with_none_;
};

class Selector {
 public:
  Selector(Tuner& tuner, const plan::Operation& operation, std::string_view algorithm,
           const SpillRecord& spills)
      : tuner_(tuner),
        device_(tuner.bench().runtime.capabilities()),
        operation_(operation),
        algorithm_(algorithm),
        spills_(spills) {}

  // Returns whether a larger one could tell anything more.
  bool add_rung(double factor) {
    Rung rung{operation_.scaled(factor), weight_of(factor), {}};
    const bool is_last = factor > 2 && fills_any_device(*rung.operation);
    const auto is_same = [&](const Rung& other) {
      return other.operation->extents() == rung.operation->extents();
    };
    if (std::ranges::any_of(rungs_, is_same)) return !is_last;
    for (plan::Proposal& proposal : rung.operation->proposals(device_)) {
      if (!proposal.candidates.empty() && (algorithm_.empty() || algorithm_ == proposal.algorithm))
        rung.leaders.push_back(std::move(proposal.candidates.front()));
    }
    std::ranges::stable_sort(rung.leaders, {}, &plan::Candidate::predicted_seconds);
    if (!rung.leaders.empty()) rungs_.push_back(std::move(rung));
    return !is_last;
  }

  // A tile whose last wave of workgroups leaves most cores idle is slow only in narrow bands of
  // sizes. So that no such band is missed, the likely sizes have three rungs to a doubling.
  void add_ladder() {
    for (const double factor : {1.0, 1 / 16.0, 1 / 64.0, 1 / 1024.0}) add_rung(factor);
    constexpr int kCloseDoublings = 3;
    constexpr int kRungsPerDoubling = 3;
    constexpr int kCloseRungs = kCloseDoublings * kRungsPerDoubling;
    for (int rung = -kCloseRungs; rung <= kCloseRungs; ++rung) {
      if (!add_rung(std::exp2(as_double(rung) / kRungsPerDoubling))) return;
    }
    constexpr int kMostSteps = 9;
    for (int step = 2; step <= kMostSteps; ++step) {
      if (!add_rung(std::pow(4, step))) return;
    }
  }

  // Where nothing is kept packed, any kernels can stand side by side.
  std::vector<Example> of_any_packing() {
    std::vector<Example> pool;
    for (const Rung& rung : rungs_) {
      for (const plan::Candidate& leader : rung.leaders) add_relatives(pool, rung, leader);
    }
    return cover(pool).kernels;
  }

  // Nor need they be few, if nothing is compiled either.
  std::vector<Example> of_every_algorithm() {
    std::vector<Example> kernels;
    for (const Rung& rung : rungs_) {
      for (const plan::Candidate& leader : rung.leaders)
        kernels.push_back({rung.operation, leader});
    }
    return kernels;
  }

  std::vector<Example> of_one_packing(const plan::Candidate& first) {
    Cover best = of_packing(first);
    double to_beat = best.slowdown /
                     (device_.code == hal::Code::native ? kWorthRepackingOnHost : kWorthRepacking);
    Candidates tried{first};
    for (const Rung& rung : rungs_) {
      if (to_beat <= 1) break;
      const plan::Candidate& owner = rung.leaders.front();
      if (std::ranges::any_of(tried, [&](const auto& other) { return other.is(owner); })) continue;
      tried.push_back(owner);
      if (Cover rival = of_packing(owner); rival.slowdown < to_beat) {
        best = std::move(rival);
        to_beat = best.slowdown;
      }
    }
    return std::move(best.kernels);
  }

 private:
  Cover of_packing(const plan::Candidate& owner) {
    std::vector<Example> pool;
    for (const Rung& rung : rungs_) add_relatives(pool, rung, owner);
    return cover(pool);
  }

  void add_relatives(std::vector<Example>& pool, const Rung& rung,
                     const plan::Candidate& owner) const {
    constexpr std::size_t kMostForEach = 4;
    Candidates relatives = rung.operation->relatives(owner, device_);
    std::erase_if(relatives, [&](const plan::Candidate& relative) {
      return tuner_.vetting().has_set_aside({*rung.operation, relative, plan::Sizes::parameters}) ||
             spills_.rules_out(*rung.operation, relative);
    });
    relatives.resize(std::min(relatives.size(), kMostForEach));
    for (plan::Candidate& relative : relatives) {
      if (std::ranges::none_of(pool,
                               [&](const Example& each) { return each.candidate.is(relative); }))
        pool.push_back({rung.operation, std::move(relative)});
    }
  }

  // At each rung.
  [[nodiscard]] std::vector<double> slowdowns_of(const plan::Candidate& kernel) const {
    std::vector<double> slowdowns;
    slowdowns.reserve(rungs_.size());
    for (const Rung& rung : rungs_) {
      const std::optional<plan::Candidate> fitted = rung.operation->fit(kernel, device_);
      const double least = rung.leaders.front().predicted_seconds;
      slowdowns.push_back(fitted ? std::min(fitted->predicted_seconds / least, kCannotRun / 2)
                                 : kCannotRun);
    }
    return slowdowns;
  }

  [[nodiscard]] Cover cover(const std::vector<Example>& pool) const {
    std::vector<std::vector<double>> slowdowns;
    slowdowns.reserve(pool.size());
    for (const Example& kernel : pool) slowdowns.push_back(slowdowns_of(kernel.candidate));
    std::vector<double> weights(rungs_.size());
    std::ranges::transform(rungs_, weights.begin(), &Rung::weight);

    const Picker picker(std::move(slowdowns), std::move(weights));
    const std::vector<std::size_t> picked = picker.pick();
    Cover found{.kernels = {}, .slowdown = picked.empty() ? kCannotRun : picker.mean_of(picked)};
    for (const std::size_t kernel : picked) found.kernels.push_back(pool[kernel]);
    return found;
  }

  Tuner& tuner_;
  const hal::Capabilities& device_;
  const plan::Operation& operation_;
  std::string_view algorithm_;
  const SpillRecord& spills_;
  std::vector<Rung> rungs_;
};

}  // namespace

std::vector<Example> select_kernels(Tuner& tuner, const Example& first,
                                    const plan::Operation& operation, std::string_view algorithm,
                                    const SpillRecord& spills) {
  Selector selector(tuner, operation, algorithm, spills);
  const bool must_share = keeps_weights(operation);
  if (tuner.bench().runtime.capabilities().code != hal::Code::native) {
    selector.add_ladder();
    return must_share ? selector.of_one_packing(first.candidate) : selector.of_any_packing();
  }
  if (!must_share) {
    selector.add_rung(1);
    return selector.of_every_algorithm();
  }

  // Native code has a blocking for each bucket, so only the packing is in question. Its rungs take
  // as long as a small layer runs, so they are few, and only for a first size that may mislead.
  constexpr double kUsualVolume = 256;
  constexpr double kNear = 16;
  const double usual = std::max(volume_of(operation), kUsualVolume);
  const double ratio = volume_of(*first.operation) / usual;
  if (ratio * kNear > 1 && ratio < kNear) return {first};
  selector.add_rung(1);
  selector.add_rung(usual / volume_of(operation));
  return selector.of_one_packing(first.candidate);
}

}  // namespace sporkle::tuning
