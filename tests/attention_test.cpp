// Every algorithm of attention, against its float64 reference.
#include <algorithm>
#include <cmath>
#include <functional>

#include "core/elements.hpp"
#include "core/random.hpp"
#include "ops/attention/operation.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"

namespace sporkle::testing {
namespace {

using attention::Guard;
using MaskKind = attention::Mask::Kind;

attention::Problem dense_heads(std::int64_t heads, std::int64_t queries, std::int64_t keys,
                               std::int64_t depth, DType dtype = DType::float32) {
  attention::Problem problem{.batch = {1, 1, heads},
                             .queries = queries,
                             .keys = keys,
                             .depth = depth,
                             .value_depth = depth,
                             .scale = 1 / std::sqrt(static_cast<float>(depth)),
                             .dtype = dtype,
                             .key_dtype = dtype};
  for (const plan::Slot slot : {attention::kQueries, attention::kKeys, attention::kValues})
    problem.strides.at(slot) = {.batch = {1, 1, 1}, .row = 1, .column = 1};
  problem.make_dense();
  return problem;
}

// It is broadcast where `strides` has a zero.
void add_mask(attention::Problem& problem, const attention::Mask& mask,
              const attention::Strides& strides) {
  const auto number = static_cast<std::size_t>(problem.count_masks());
  problem.masks.at(number) = mask;
  problem.strides.at(attention::kMasks + number) = strides;
  problem.make_dense();
}

class Attention : public DeviceTest {
 protected:
  using Edit = std::function<void(plan::Slot, Array&)>;

  // Of each algorithm: every candidate on the CPU, and on a GPU the one that `pick` counts to.
  // Gives how many outputs are rightly not finite.
  std::int64_t expect_right(attention::Problem problem, const Edit& edit = {}, std::size_t pick = 0,
                            bool compares_forms = false) {
    problem.align();
    const attention::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_, [&](const auto& operand, plan::Slot slot) {
      Array values = random_normal(operand.shape, operand.dtype, slot, operand.deviation, threads_);
      if (edit) edit(slot, values);
      return values;
    });
    int tried = 0;
    for (const plan::Proposal& proposal : operation.proposals(runtime_.capabilities())) {
      for (std::size_t index = 0; const plan::Candidate& candidate : proposal.candidates) {
        if (!runtime_.capabilities().is_host && index++ != pick % proposal.candidates.size())
          continue;
        EXPECT_TRUE(compares_forms
                        ? is_right_with_either_sizes(trial, candidate)
                        : is_right_between_guards(trial, candidate, plan::Sizes::parameters))
            << operation.key();
        ++tried;
      }
    }
    EXPECT_GT(tried, 0) << operation.key();
    return trial.check().non_finite_outputs;
  }

  static void set(Array& values, std::int64_t first, std::int64_t count, float value) {
    visit_dtype(values.dtype(), [&]<class T>(T) {
      std::fill_n(static_cast<T*>(values.data()) + first, count, static_cast<T>(value));
    });
  }
};
SPORKLE_ON_EVERY_DEVICE(Attention);

// Two sequences, each with two groups of three heads, all in one product's rows.
TEST_P(Attention, ReadsGroupedHeadsInPlaceAndJoinsThemAgain) {
  constexpr std::int64_t kDepth = 24;
  constexpr std::int64_t kRow = 10 * kDepth;
  attention::Problem problem = dense_heads(1, 70, 70, kDepth, DType::float16);
  problem.batch = {2, 2, 3};
  problem.strides[0] = {0, {70 * kRow, 3 * kDepth, kDepth}, kRow, 1};
  problem.strides[1] = {6 * kDepth, {70 * kRow, kDepth, 0}, kRow, 1};
  problem.strides[2] = {8 * kDepth, {70 * kRow, kDepth, 0}, kRow, 1};
  problem.strides[attention::kOutput] = {0, {kDepth * 420, 3 * kDepth, kDepth}, 6 * kDepth, 1};
  expect_right(problem, {}, 0, true);
}

TEST_P(Attention, TakesHeadsOfAnySize) {
  attention::Problem wide = dense_heads(1, 5, 40, 160);
  wide.value_depth = 130;
  wide.key_dtype = DType::float16;
  wide.scale = -wide.scale;
  wide.make_dense();
  expect_right(wide, {}, 1);
  expect_right(dense_heads(2, 19, 45, 15, DType::float16), {}, 7);
  if (!runtime_.capabilities().is_host) return;
  for (const std::int64_t depth : {1, 30, 64, 80, 512})
    expect_right(dense_heads(2, 67, 200, depth));
}

TEST_P(Attention, SplitsFloat32ForMatrixUnitsUnderFast) {
  const std::optional<hal::MatrixUnits>& units = runtime_.capabilities().matrix_units;
  if (!units || !units->bfloat16) GTEST_SKIP() << "the device has no bfloat16 matrices";
  attention::Problem problem = dense_heads(3, 70, 300, 40);
  problem.precision = Precision::fast;
  expect_right(problem, {}, 0, true);
}

TEST_P(Attention, AppliesItsMasksInOrder) {
  attention::Problem problem = dense_heads(3, 21, 75, 30, DType::float16);
  add_mask(problem, {.kind = MaskKind::replacement, .fill = -2, .dtype = DType::boolean},
           {.batch = {0, 0, 1}, .column = 1});
  add_mask(problem, {.kind = MaskKind::bias, .dtype = DType::float16}, {.row = 1, .column = 1});
  add_mask(problem, {.kind = MaskKind::window, .before = 40, .after = 0, .dtype = DType::int32},
           {.batch = {0, 0, 1}, .row = 1});
  problem.guard = Guard::blind_rows;
  EXPECT_EQ(expect_right(problem, {}, 3, true), 0);
}

// The first query's keys are all hidden, the second has a NaN, the third an infinite score, and the
// fourth only the least float. The fifth is both hidden and NaN. One column of the values is NaN.
TEST_P(Attention, GuardsOnlyTheRowsThatItShould) {
  constexpr std::int64_t kKeys = 70;
  const auto edit = [](plan::Slot slot, Array& values) {
    if (slot == attention::kQueries) {
      set(values, 8, 1, kNan);
      set(values, 32, 1, kNan);
    }
    if (slot == attention::kValues) set(values, 3, 1, kNan);
    if (slot != attention::kMasks) return;
    set(values, 0, kKeys, -kInfinity);
    set(values, (2 * kKeys) + 66, 1, kInfinity);
    set(values, 3 * kKeys, kKeys, std::numeric_limits<float>::lowest());
    set(values, 4 * kKeys, (2 * kKeys) - 1, -kInfinity);
  };
  for (const auto& [guard, spoiled] : {std::pair(Guard::none, (4 * 8) + 3),
                                       {Guard::blind_rows, (2 * 8) + 3},
                                       {Guard::nan_rows, 7}}) {
    attention::Problem problem = dense_heads(1, 7, kKeys, 8);
    add_mask(problem, {.kind = MaskKind::bias}, {.row = 1, .column = 1});
    problem.guard = guard;
    EXPECT_EQ(expect_right(problem, edit), spoiled);
  }
}

TEST_P(Attention, ALongCacheOfEqualTermsStaysWithinTheContract) {
  expect_right(
      dense_heads(1, 1, 20011, 8),
      [](plan::Slot /*slot*/, Array& values) { set(values, 0, values.size(), 0.7F); }, 0, true);
}

}  // namespace
}  // namespace sporkle::testing
