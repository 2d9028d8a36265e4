// Every algorithm of the matrix product, on strided and broadcast operands.
#include <algorithm>
#include <set>

#include "ops/matmul/operation.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "tune/results.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::testing {
namespace {

using matmul::Strides;

matmul::Problem dense_product(std::int64_t m, std::int64_t n, std::int64_t k, bool transpose_a,
                              bool transpose_b) {
  return {.m = m,
          .n = n,
          .k = k,
          .a = Strides::dense(1, m, k, transpose_a),
          .b = Strides::dense(1, k, n, transpose_b)};
}

// Three heads of 20 in each of two sequences of 37, whose queries and keys have their heads side by
// side.
matmul::Problem attention_scores() {
  const Strides heads{.batch = {std::int64_t{37} * 60, 20}, .leading = 60};
  return {.batch = {2, 3},
          .m = 37,
          .n = 37,
          .k = 20,
          .a = heads,
          .b = {heads.batch, heads.leading, true},
          .scale = 0.3F};
}

class Matmul : public DeviceTest {
 protected:
  // Of each algorithm: every candidate on the CPU, and on a GPU the first and the last.
  void expect_right(const matmul::Problem& problem, Values values = Values::centred) {
    const matmul::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_, operands_of(values, 1));
    int tried = 0;
    for (const plan::Proposal& proposal : operation.proposals(runtime_.capabilities())) {
      for (const plan::Candidate& candidate : proposal.candidates) {
        if (!runtime_.capabilities().is_host && &candidate != &proposal.candidates.front() &&
            &candidate != &proposal.candidates.back()) {
          continue;
        }
        EXPECT_TRUE(is_right_with_either_sizes(trial, candidate)) << operation.key();
        ++tried;
      }
    }
    EXPECT_GT(tried, 0) << operation.key();
  }
};
SPORKLE_ON_EVERY_DEVICE(Matmul);

TEST_P(Matmul, ReadsHeadsInPlaceAndJoinsThemAgain) {
  matmul::Problem problem = attention_scores();
  expect_right(problem);
  std::swap(problem.n, problem.k);
  problem.a = Strides::dense(3, 37, 37, false);
  problem.b.is_transposed = false;
  problem.interleaves_output = true;
  problem.scale = 1;
  expect_right(problem);
}

TEST_P(Matmul, BroadcastsEitherOperandAndFinishesInHalves) {
  for (const bool transposes : {false, true}) {
    matmul::Problem problem = dense_product(5, 67, 300, transposes, transposes);
    problem.batch = {3, 2};
    problem.a.batch = {1500, 0};
    problem.b.batch = {0, std::int64_t{67} * 300};
    problem.dtype = transposes ? DType::float16 : DType::float32;
    problem.b_dtype = DType::float16;
    problem.bias_dtype = transposes ? DType::float32 : DType::float16;
    problem.activation = {Activation::Kind::gelu};
    expect_right(problem);
  }
}

// The tiles take the four ways to lay out the operands in turn, and whole octets every other round.
TEST_P(Matmul, EveryTileOnMatrixUnitsMatchesTheReference) {
  const hal::Capabilities& device = runtime_.capabilities();
  if (!device.matrix_units || !GetParam().disable.empty())
    GTEST_SKIP() << "it needs matrix units, and other features change nothing in it";
  for (const DType dtype : {DType::float16, DType::float32}) {
    if (dtype == DType::float32 && !device.matrix_units->bfloat16) continue;
    for (std::size_t turn = 0;; ++turn) {
      const std::int64_t odd = turn / 4 % 2 == 0 ? 0 : 3;
      matmul::Problem problem =
          dense_product(45, 72 + odd, 808 + odd, turn % 4 == 3, turn % 2 == 0);
      problem.batch = {2, 1};
      problem.dtype = problem.b_dtype = dtype;
      problem.bias_dtype = dtype;
      problem.scale = 0.5F;
      problem.precision = Precision::fast;
      const matmul::Operation operation(problem);
      auto tiles = tuning::ranked(operation.proposals(device), "matrix-tiled", "gemm", "a test");
      if (turn >= tiles.size()) break;
      std::ranges::sort(tiles, {}, [](const auto& each) { return tuning::label(each.describe()); });
      tuning::Trial trial(runtime_, operation, threads_);
      EXPECT_TRUE(is_right_with_either_sizes(trial, tiles[turn])) << operation.key();
    }
  }
}

TEST_P(Matmul, ComputesInFloat64) {
  if (!runtime_.capabilities().is_host && !runtime_.capabilities().float64)
    GTEST_SKIP() << "the device has no float64";
  matmul::Problem problem = attention_scores();
  problem.dtype = problem.b_dtype = DType::float64;
  problem.bias_dtype = DType::float64;
  problem.interleaves_output = true;
  expect_right(problem);
  problem.batch = {1, 2};
  problem.k = 700;
  expect_right(problem);
}

TEST_P(Matmul, LongSumsOfEqualTermsStayWithinTheContract) {
  matmul::Problem problem = dense_product(2, 3, 70001, true, false);
  problem.bias_dtype = DType::float32;
  problem.scale = 2;
  expect_right(problem, Values::flat);
  expect_right(dense_product(1, 19, 5003, false, true), Values::flat);
}

TEST_P(Matmul, TakesEverySmallExtentOnTheCpu) {
  if (!runtime_.capabilities().is_host) GTEST_SKIP() << "a GPU would compile for each";
  for (const std::int64_t m : {1, 9, 50}) {
    for (const std::int64_t n : {1, 17, 130}) {
      for (const std::int64_t k : {1, 7, 129}) {
        for (int form = 0; form < 4; ++form)
          expect_right(dense_product(m, n, k, form % 2 == 1, form / 2 == 1));
      }
    }
  }
}

TEST_P(Matmul, OneRowStreamsThrough) {
  for (const bool transposes : {false, true}) {
    const matmul::Operation operation(dense_product(1, 2048, 2048, false, transposes));
    EXPECT_EQ(detail::Access::state(device_).tuner.choose(operation, "").candidate.algorithm,
              "gemv");
  }
}

}  // namespace
}  // namespace sporkle::testing
