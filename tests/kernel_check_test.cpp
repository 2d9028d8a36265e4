// The first-use check's arithmetic, on the CPU's kernels. conv_property_test.cpp gives it random
// convolutions, and first_use_test.cpp a driver that lies.
#include "tune/kernel_check.hpp"

#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "ops/matmul/operation.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

// It passes the best candidate, and fails it once the last workgroup is left out.
void expect_discerning(const plan::Operation& operation) {
  SCOPED_TRACE(operation.key());
  const Device cpu("cpu");
  tuning::Tuner& tuner = detail::Access::state(cpu).tuner;
  std::mutex turn;
  plan::Recipe recipe =
      operation.recipe(tuner.choose(operation, "").candidate, tuner.bench().runtime.capabilities());
  EXPECT_TRUE(tuning::KernelCheck(operation, recipe).passes(tuner.bench(), turn));
  --recipe.run.back().groups;
  EXPECT_FALSE(tuning::KernelCheck(operation, recipe).passes(tuner.bench(), turn));
}

TEST(KernelCheck, ReachesTheFarEndOfAnOutputThatItSamples) {
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    for (const Shape& input : {Shape{67, 2, 31, 32}, Shape{1, 2, 303, 221}}) {
      expect_discerning(
          conv::Operation(conv::validate_layer({.input = input,
                                                .weights = {64, 2, 3, 3},
                                                .options = {.padding = 1, .layout = layout}})));
    }
  }
}

TEST(KernelCheck, TakesProductsOfAnyStrides) {
  const auto dense = matmul::Strides::dense;
  const matmul::Problem plain{.batch = {3, 7},
                              .m = 30,
                              .n = 45,
                              .k = 300,
                              .a = dense(7, 30, 300, false),
                              .b = dense(7, 300, 45, true),
                              .bias_dtype = DType::float32};
  std::vector<matmul::Problem> problems(5, plain);
  problems[1].b.batch = {};                                  // Broadcast.
  problems[2].a = {.batch = {70000, 300}, .leading = 2200};  // Heads side by side, with a gap.
  problems[2].interleaves_output = true;
  problems[3].a.leading = 7;  // Rows that overlap.
  problems[4].a.leading = 0;
  for (const matmul::Problem& problem : problems) expect_discerning(matmul::Operation(problem));
}

}  // namespace
}  // namespace sporkle::testing
