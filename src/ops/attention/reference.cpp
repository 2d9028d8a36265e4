#include "ops/attention/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/elements.hpp"
#include "ops/conv/reference.hpp"

namespace sporkle::attention {
namespace {

struct Tally {
  double squared_error = 0;
  double squared_reference = 0;
  double squared_products = 0;
  std::int64_t mismatches = 0;
  std::int64_t non_finite = 0;

  Tally operator+(const Tally& other) const {
    return {squared_error + other.squared_error, squared_reference + other.squared_reference,
            squared_products + other.squared_products, mismatches + other.mismatches,
            non_finite + other.non_finite};
  }
};

class Comparison {
 public:
  Comparison(const Problem& problem, plan::Values values) : problem_(problem) {
    for (plan::Slot slot = 0; slot <= kOutput; ++slot) {
      if (!problem.has(slot)) continue;
      const ArrayView& given = engaged(values[slot]);
      std::vector<double>& own = operands_.at(slot);
      own.resize(static_cast<std::size_t>(given.size()));
      copy_elements(given, 0, given.size(), own.data(), DType::float64);
    }
  }

  [[nodiscard]] Tally of_row(std::int64_t head, std::int64_t query) const {
    const auto columns = static_cast<std::size_t>(problem_.value_depth);
    std::vector<double> sums(columns);
    std::vector<double> squares(columns);
    std::vector<double> sizes(columns);
    const double* values = row_of(kValues, head, 0);
    const auto [weights, largest] = softmax_of(head, query);
    for (const double weight : weights) {
      for (std::size_t column = 0; column < columns; ++column) {
        const double product = weight * values[column];
        sums[column] += product;
        squares[column] += product * product;
        sizes[column] += std::abs(product);
      }
      values += problem_.strides[kValues].row;
    }
    // Where a penalty lowers a whole row without swamping it, float32 keeps few digits of a score,
    // and two right sums may round to neighbours.
    const double spacing = largest < -64 && largest > -0x1p24 ? -largest * 0x1p-23 : 0;
    Tally tally;
    const double* const outputs = row_of(kOutput, head, query);
    for (std::size_t column = 0; column < columns; ++column) {
      const double got = outputs[column];
      tally.non_finite += std::isfinite(got) ? 0 : 1;
      tally.mismatches += std::isfinite(got) != std::isfinite(sums[column]) ? 1 : 0;
      if (!std::isfinite(got) || !std::isfinite(sums[column])) continue;
      const double error =
          std::max(std::abs(got - sums[column]) - (2 * spacing * sizes[column]), 0.0);
      tally.squared_error += error * error;
      tally.squared_reference += sums[column] * sums[column];
      tally.squared_products += squares[column];
    }
    return tally;
  }

 private:
  [[nodiscard]] const double* row_of(plan::Slot slot, std::int64_t head, std::int64_t row) const {
    return operands_.at(slot).data() + problem_.start(slot, head) +
           (row * problem_.strides.at(slot).row);
  }

  // Models count on a large penalty to swamp the score, as it does in float32.
  static double penalised(double score, float fill) { return static_cast<float>(score + fill); }

  void apply_masks(std::int64_t head, std::int64_t query, std::vector<double>& scores) const {
    for (plan::Slot slot = kMasks; slot < kOutput && problem_.has(slot); ++slot) {
      const Mask& mask = problem_.masks.at(slot - kMasks);
      const double* const row = row_of(slot, head, query);
      for (std::int64_t key = 0; double& score : scores) {
        const double element = row[key * problem_.strides.at(slot).column];
        const double ahead = as_double(key++) - element;
        if (mask.kind == Mask::Kind::bias) {
          score += element;
        } else if (mask.kind == Mask::Kind::window) {
          if (-ahead > mask.before || ahead > mask.after) score = penalised(score, mask.fill);
        } else if ((element != 0) == mask.hides_if) {
          score = mask.kind == Mask::Kind::penalty ? penalised(score, mask.fill) : mask.fill;
        }
      }
    }
  }

  // The weights, of which a blind row has none, and the largest score.
  [[nodiscard]] std::pair<std::vector<double>, double> softmax_of(std::int64_t head,
                                                                  std::int64_t query) const {
    const auto is_hidden = [](double score) { return score == -HUGE_VAL; };
    std::vector<double> scores(static_cast<std::size_t>(problem_.keys));
    if (problem_.guard == Guard::blind_rows) {
      apply_masks(head, query, scores);
      if (std::ranges::all_of(scores, is_hidden)) return {};
    }
    const double* const own = row_of(kQueries, head, query);
    for (const double* key = row_of(kKeys, head, 0); double& score : scores) {
      score = problem_.scale * std::inner_product(own, own + problem_.depth, key, 0.0);
      key += problem_.strides[kKeys].row;
    }
    apply_masks(head, query, scores);
    const double largest = std::ranges::max(scores);
    for (double& score : scores) score = std::exp(score - largest);
    const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
    const bool is_guarded = problem_.guard == Guard::nan_rows && std::isnan(total);
    for (double& score : scores) score = is_guarded ? 0 : score / total;
    return {std::move(scores), largest};
  }

  const Problem& problem_;
  std::array<std::vector<double>, kOutput + 1> operands_;
};

}  // namespace

Check check_against_reference(const Problem& problem, plan::Values values, ThreadPool& threads) {
  const Comparison comparison(problem, values);
  // A tally for each task and not each thread, so that the result does not depend on the schedule.
  const std::int64_t tasks = std::min<std::int64_t>(problem.rows(), 1024);
  std::vector<Tally> tallies(static_cast<std::size_t>(tasks));
  threads.run(tasks, [&](std::int64_t task, int /*thread*/) {
    Tally& tally = tallies[static_cast<std::size_t>(task)];
    const std::int64_t end = problem.rows() * (task + 1) / tasks;
    for (std::int64_t row = problem.rows() * task / tasks; row < end; ++row)
      tally = tally + comparison.of_row(row / problem.queries, row % problem.queries);
  });
  const Tally total = std::accumulate(tallies.begin(), tallies.end(), Tally());
  const double scale = std::max(total.squared_reference, total.squared_products);
  conv::Problem contract;
  contract.dtype = problem.dtype;
  contract.precision = problem.precision;
  return {.error = total.squared_error == 0 ? 0 : std::sqrt(total.squared_error / scale),
          .tolerance = conv::tolerance(contract),
          .non_finite_mismatches = total.mismatches,
          .non_finite_outputs = total.non_finite};
}

}  // namespace sporkle::attention
