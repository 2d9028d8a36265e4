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

TEST(KernelCheck, SamplesTheMiddleOfALargeOutput) {
  const conv::Operation operation(conv::validate_layer(
      {.input = {1, 2, 600, 221}, .weights = {64, 2, 1, 1}, .options = {.layout = Layout::nhwc}}));
  const tuning::RepeatingOperand output(operation, *operation.miniature(), conv::kOutput);
  const Device cpu("cpu");
  hal::Runtime& runtime = detail::runtime_of(cpu);
  const hal::Lease buffer = runtime.allocate(output.bytes(), "the test");
  std::vector<float> values(output.bytes() / sizeof(float));
  const auto differs = [&] {
    runtime.write(*buffer, {values, {std::ssize(values)}}, DType::float32);
    return output.occurrences(output.download(runtime, *buffer)).farthest.has_value();
  };
  EXPECT_FALSE(differs());
  std::fill_n(values.begin() + (std::ssize(values) / 3), values.size() / 6, 1.0F);
  EXPECT_TRUE(differs());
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
