#include "tune/selection.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/math.hpp"
#include "core/shape.hpp"

namespace sporkle::tuning {
namespace {

constexpr std::size_t kMostKernels = 4;
constexpr double kWorthAKernel = 1.1;  // The least gain, at some size, for which one is compiled.
constexpr double kWorthRepacking = 1.15;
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

class Selector {
 public:
  Selector(Tuner& tuner, const plan::Operation& operation, std::string_view algorithm)
      : tuner_(tuner),
        device_(tuner.bench().runtime.capabilities()),
        operation_(operation),
        algorithm_(algorithm) {}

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

  void add_ladder() {
    for (const double factor : {1.0, 1 / 2.0, 2.0, 1 / 4.0, 1 / 16.0, 1 / 64.0, 1 / 1024.0})
      add_rung(factor);
    constexpr int kMostSteps = 9;
    for (int step = 1; step <= kMostSteps; ++step) {
      if (!add_rung(std::pow(4, step))) return;
    }
  }

  // Where nothing is kept packed, any kernels can stand side by side.
  std::vector<Example> of_any_packing() {
    std::vector<Example> pool;
    for (const Rung& rung : rungs_) {
      for (const plan::Candidate& leader : rung.leaders) add_relatives(pool, rung, leader);
    }
    return sound(pool).kernels;
  }

  // Nor need they be few, if nothing is compiled either.
  std::vector<Example> of_every_algorithm() {
    std::vector<Example> kernels;
    for (const Rung& rung : rungs_) {
      for (const plan::Candidate& leader : rung.leaders) {
        if (tuner_.is_sound(operation_, leader.algorithm, plan::Sizes::constants))
          kernels.push_back({rung.operation, leader});
      }
    }
    return kernels;
  }

  std::vector<Example> of_one_packing(const plan::Candidate& first) {
    Cover best = of_packing(first, /*must_be_sound=*/true);
    double to_beat = best.slowdown / kWorthRepacking;
    Candidates tried{first};
    for (const Rung& rung : rungs_) {
      if (to_beat <= 1) break;
      const plan::Candidate& owner = rung.leaders.front();
      if (std::ranges::any_of(tried, [&](const auto& other) { return other.is(owner); })) continue;
      tried.push_back(owner);
      if (of_packing(owner, /*must_be_sound=*/false).slowdown >= to_beat) continue;
      if (Cover rival = of_packing(owner, /*must_be_sound=*/true); rival.slowdown < to_beat) {
        best = std::move(rival);
        to_beat = best.slowdown;
      }
    }
    return std::move(best.kernels);
  }

 private:
  Cover of_packing(const plan::Candidate& owner, bool must_be_sound) {
    std::vector<Example> pool;
    for (const Rung& rung : rungs_) add_relatives(pool, rung, owner);
    return must_be_sound ? sound(pool) : cover(pool);
  }

  void add_relatives(std::vector<Example>& pool, const Rung& rung,
                     const plan::Candidate& owner) const {
    constexpr std::size_t kMostForEach = 4;
    Candidates relatives = rung.operation->relatives(owner, device_);
    relatives.resize(std::min(relatives.size(), kMostForEach));
    for (plan::Candidate& relative : relatives) {
      if (std::ranges::none_of(pool,
                               [&](const Example& each) { return each.candidate.is(relative); }))
        pool.push_back({rung.operation, std::move(relative)});
    }
  }

  // A first-use check is slow, so only the algorithms that are about to be used get one.
  Cover sound(std::vector<Example>& pool) {
    while (true) {
      Cover found = cover(pool);
      const auto faulty = std::ranges::find_if(found.kernels, [&](const Example& kernel) {
        return !tuner_.is_sound(operation_, kernel.candidate.algorithm, plan::Sizes::constants);
      });
      if (faulty == found.kernels.end()) return found;
      std::erase_if(pool, [&](const Example& each) {
        return each.candidate.algorithm == faulty->candidate.algorithm;
      });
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

  // The mean slowdown once a kernel joins those that reach `so_far`, if it is worth compiling.
  [[nodiscard]] std::optional<double> mean_with(const std::vector<double>& own,
                                                const std::vector<double>& so_far) const {
    double sum = 0;
    double weights = 0;
    bool is_worth_it = false;
    for (std::size_t i = 0; i < rungs_.size(); ++i) {
      sum += rungs_[i].weight * std::min(own[i], so_far[i]);
      weights += rungs_[i].weight;
      is_worth_it = is_worth_it || own[i] * kWorthAKernel < so_far[i];
    }
    return is_worth_it ? std::optional(sum / weights) : std::nullopt;
  }

  // Greedily.
  [[nodiscard]] Cover cover(const std::vector<Example>& pool) const {
    std::vector<std::vector<double>> slowdowns;
    slowdowns.reserve(pool.size());
    for (const Example& kernel : pool) slowdowns.push_back(slowdowns_of(kernel.candidate));

    Cover found;
    std::vector<double> so_far(rungs_.size(), kNeedsASpare);
    for (const std::vector<double>& own : slowdowns) {
      for (std::size_t i = 0; i < rungs_.size(); ++i) {
        if (own[i] < kCannotRun) so_far[i] = kCannotRun;
      }
    }
    while (found.kernels.size() < kMostKernels) {
      std::optional<std::size_t> best;
      for (std::size_t i = 0; i < pool.size(); ++i) {
        if (const auto mean = mean_with(slowdowns[i], so_far); mean && *mean < found.slowdown) {
          best = i;
          found.slowdown = *mean;
        }
      }
      if (!best) break;
      found.kernels.push_back(pool[*best]);
      std::ranges::transform(so_far, slowdowns[*best], so_far.begin(), std::ranges::min);
    }
    return found;
  }

  Tuner& tuner_;
  const hal::Capabilities& device_;
  const plan::Operation& operation_;
  std::string_view algorithm_;
  std::vector<Rung> rungs_;
};

}  // namespace

std::vector<Example> select_kernels(Tuner& tuner, const Example& first,
                                    const plan::Operation& operation, std::string_view algorithm) {
  Selector selector(tuner, operation, algorithm);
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
