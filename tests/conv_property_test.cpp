// Every algorithm on random problems. The seed is fixed; RC_PARAMS="seed=7 max_success=1000"
// explores.
#include <fmt/format.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>

#include "ops/builtin/chain_function.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"
#include "support/guards.hpp"
#include "tune/kernel_check.hpp"
#include "tune/shortlist.hpp"

namespace sporkle::testing {
namespace {

std::int64_t between(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

bool sometimes() {
  return between(0, 2) == 2;
}

std::int64_t mostly(std::int64_t usual, std::int64_t most) {
  return sometimes() ? between(usual, most) : usual;
}

// Vector loads and whole tiles take paths of their own.
std::int64_t channel_count() {
  return between(0, 1) == 0 ? between(1, 70) : 8 * between(1, 18);
}

enum class FakeKernel : std::uint8_t { any, plain_3x3, pointwise, strided_3x3, dilated_3x3 };

conv::Axis random_axis(FakeKernel kernel) {
  conv::Axis axis{.input = between(1, 24)};
  std::int64_t pad_after = 0;
  if (kernel != FakeKernel::pointwise) axis.kernel = 3;
  if (kernel == FakeKernel::strided_3x3) axis.stride = 2;
  if (kernel == FakeKernel::dilated_3x3) axis.dilation = between(1, 6);
  if (kernel == FakeKernel::any) {
    axis.kernel = between(1, 5);
    axis.stride = mostly(1, 4);
    axis.dilation = mostly(1, 4);
  }
  if (kernel != FakeKernel::pointwise) {
    axis.pad = between(0, 3);
    pad_after = between(0, 3);
  }
  const std::int64_t window = ((axis.kernel - 1) * axis.dilation) + 1;
  axis.input = std::max(axis.input, window - axis.pad - pad_after);
  axis.output = ((axis.pad + axis.input + pad_after - window) / axis.stride) + 1;
  return axis;
}

conv::Problem random_problem() {
  const auto dtype = [] { return sometimes() ? DType::float16 : DType::float32; };
  const auto layout = [] { return static_cast<Layout>(between(0, 1)); };
  conv::Problem problem;
  problem.batch = mostly(1, 3);
  if (between(0, 2) == 2) {  // Depthwise, or in narrow groups.
    problem.groups = between(1, 40);
    if (between(0, 1) == 1) {
      problem.channels = between(1, 9);
      problem.filters = between(1, 9);
    }
  } else {
    problem.groups = mostly(1, 3);
    problem.channels = std::max<std::int64_t>(channel_count() / problem.groups / 2, 1);
    problem.filters = channel_count();
  }
  using enum FakeKernel;
  constexpr std::array kKernels{any,       any,       any,       any,         plain_3x3,
                                plain_3x3, pointwise, pointwise, strided_3x3, dilated_3x3};
  const FakeKernel kernel = kKernels.at(static_cast<std::size_t>(between(0, kKernels.size() - 1)));
  problem.y = random_axis(kernel);
  problem.x = random_axis(kernel);
  problem.input_layout = layout();
  problem.output_layout = sometimes() ? layout() : problem.input_layout;
  problem.weights_transposed = sometimes();
  problem.dtype = dtype();
  problem.weight_dtype = sometimes() ? dtype() : problem.dtype;
  problem.precision = static_cast<Precision>(between(0, 1));
  if (between(0, 1) == 1) problem.bias_dtype = dtype();
  problem.has_residual = sometimes();
  if (sometimes()) problem.activation = {static_cast<Activation::Kind>(between(1, 8)), 0.2F};
  return problem;
}

// tanh(x * first + second) * 0.5 - operand, with numbers in place of what it lacks.
conv::Tail random_tail() {
  using Input = builtin::ChainFunction::Input;
  conv::Tail tail{.has_operand = between(0, 1) == 1, .vectors = between(0, 2)};
  const builtin::Chain chain{{{"multiply", {{false, 0}, {false, 2}}},
                              {"add", {{true, 0}, {false, 3}}},
                              {"tanh", {{true, 1}}},
                              {"multiply", {{true, 2}, {false, 4}}},
                              {"subtract", {{true, 3}, {false, 1}}}}};
  const auto argument_if = [](bool is_given, std::size_t number) {
    return is_given ? Input(number) : Input(-0.75F);
  };
  tail.function = std::make_shared<builtin::ChainFunction>(
      chain,
      std::vector{argument_if(true, 0), argument_if(tail.has_operand, 1),
                  argument_if(tail.vectors > 0, 2), argument_if(tail.vectors > 1, 3), Input(0.5F)},
      conv::Tail::kArity);
  return tail;
}

conv::Problem random_fused_problem() {
  conv::Problem problem = random_problem();
  if (!sometimes()) problem.input_layout = problem.output_layout = Layout::nhwc;
  const auto slice_of = [](std::int64_t channels) -> linalg::Slice {
    const std::int64_t grain = std::gcd(channels, 8);
    const std::int64_t offset = grain * between(0, 3);
    return sometimes() ? linalg::Slice()
                       : linalg::Slice{offset, offset + channels + (grain * between(0, 2))};
  };
  const auto side_of = [](const conv::Axis& axis, std::int64_t block) -> linalg::Shuffle::Side {
    const std::int64_t most = axis.output > 2 ? block : 0;
    return {.block = block, .before = between(0, most), .after = between(0, most)};
  };
  if (problem.input_layout == Layout::nhwc)
    problem.input_slice = slice_of(problem.input().channels);
  if (problem.output_layout == Layout::nchw || !sometimes()) {
    problem.tail = random_tail();
    problem.bias_dtype = problem.bias_dtype.value_or(DType::float32);
  }
  if (problem.output_layout == Layout::nchw) return problem;
  if (problem.groups == 1 && !sometimes()) {
    problem.shuffle = {side_of(problem.y, between(1, 2)), side_of(problem.x, between(2, 3))};
    problem.filters = problem.shuffle.phases() * linalg::Shuffle::kChannelGrain * between(1, 3);
  }
  const std::int64_t channels = problem.shuffled().channels;
  problem.output_slice = slice_of(channels);
  if (problem.has_residual)
    problem.residual_slice = sometimes() ? problem.output_slice : slice_of(channels);
  if (problem.tail.has_operand) problem.operand_slice = slice_of(channels);
  return problem;
}

// Whether the trial's poison is left in every channel outside the output's slice.
bool keeps_to_its_slice(const tuning::Trial& trial, const conv::Problem& problem) {
  const auto bytes = static_cast<std::int64_t>(size_of(problem.dtype));
  const auto [offset, pitch] = problem.output_slice;
  for (std::int64_t place = 0; const std::uint8_t byte : output_bytes(trial)) {
    const std::int64_t channel = pitch > 0 ? (place++ / bytes % pitch) - offset : 0;
    if ((channel < 0 || channel >= problem.shuffled().channels) && byte != 0xff) return false;
  }
  return true;
}

class ConvProperty : public DeviceTest {
 protected:
  static void SetUpTestSuite() { setenv("RC_PARAMS", "seed=1 max_success=20 noshrink=1", 0); }

  [[nodiscard]] bool compiles_each_problem() const {
    return runtime_.capabilities().code != hal::Code::native;
  }

  // A software GPU compiles so slowly that a layer takes only a share of the tiles there.
  void take_share_of_tiles(std::size_t share, std::size_t shares) {
    if (!runtime_.capabilities().is_software()) return;
    share_ = share;
    shares_ = shares;
  }

  // Of one algorithm, or of all. Each tile has its fewest splits, and so its longest loop.
  void expect_every_tile_right(const BenchLayer& layer, std::string_view algorithm,
                               bool has_residual = false) {
    conv::Problem problem = conv::validate_layer(layer);
    problem.has_residual = has_residual;
    const conv::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_);
    for (plan::Proposal& proposal : operation.proposals(runtime_.capabilities())) {
      if (!algorithm.empty() && proposal.algorithm != algorithm) continue;
      std::ranges::stable_sort(proposal.candidates, {}, [](const plan::Candidate& candidate) {
        return candidate.configuration.value_or("splits", 1);
      });
      std::set<std::string> tried;
      for (const plan::Candidate& candidate : proposal.candidates) {
        std::string tile;
        for (const auto& [name, value] : candidate.configuration.parameters) {
          if (name != "splits") tile += fmt::format("{} ", value);
        }
        if (tried.insert(tile).second && std::hash<std::string>()(tile) % shares_ == share_) {
          EXPECT_TRUE(is_right_between_guards(trial, candidate));
        }
      }
      // Only a GPU's algorithms depend on what the device offers.
      EXPECT_TRUE(!tried.empty() || algorithm.empty() || compiles_each_problem()) << algorithm;
    }
  }

 private:
  std::size_t share_ = 0;
  std::size_t shares_ = 1;
};
SPORKLE_ON_EVERY_DEVICE(ConvProperty);

TEST_P(ConvProperty, AnyCandidateOfEveryAlgorithmMatchesTheReference) {
  std::map<std::string_view, int> right;
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < (compiles_each_problem() ? 1 : 18); ++round) {
      const conv::Operation operation(random_problem());
      const auto values = static_cast<Values>(sometimes() ? between(1, 2) : 0);
      tuning::Trial trial(runtime_, operation, threads_,
                          operands_of(values, static_cast<std::uint64_t>(between(0, 999))));
      for (const plan::Proposal& proposal : operation.proposals(runtime_.capabilities())) {
        if (proposal.candidates.empty()) continue;
        const auto index = sometimes() ? 0 : between(0, std::ssize(proposal.candidates) - 1);
        const auto result =
            is_right_between_guards(trial, proposal.candidates[static_cast<std::size_t>(index)]);
        if (!result) RC_FAIL(result.message());
        ++right[proposal.algorithm];
      }
    }
  }));
  if (!compiles_each_problem()) {
    for (const char* name : {"planar-gemm", "tap-gemm", "winograd", "depthwise", "grouped"})
      EXPECT_GT(right[name], 0) << name;
  }
  for (const auto& [algorithm, count] : right) fmt::print("{} right by {}\n", count, algorithm);
}

// The candidates are those of the plain problem, whose tuning results a fused one takes.
TEST_P(ConvProperty, EveryAlgorithmHonoursSlicesShufflesAndTails) {
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < (compiles_each_problem() ? 1 : 5); ++round) {
      const conv::Problem problem = random_fused_problem();
      conv::Problem plain = problem;
      plain.input_slice = plain.residual_slice = plain.operand_slice = plain.output_slice = {};
      plain.shuffle = {};
      plain.tail = {};
      const conv::Operation operation(problem);
      RC_ASSERT(operation.key() == conv::Operation(plain).key());
      tuning::Trial trial(runtime_, operation, threads_);
      for (const plan::Proposal& proposal :
           conv::Operation(plain).proposals(runtime_.capabilities())) {
        if (proposal.candidates.empty() || (compiles_each_problem() && sometimes())) continue;
        const auto index =
            static_cast<std::size_t>(between(0, std::ssize(proposal.candidates) - 1));
        const auto result = is_right_between_guards(trial, proposal.candidates[index],
                                                    static_cast<plan::Sizes>(between(0, 1)));
        if (!result) RC_FAIL(result.message());
        RC_ASSERT(keeps_to_its_slice(trial, problem));
      }
    }
  }));
}

// It fails a recipe that leaves a workgroup out, wherever the miniature was cut.
TEST(KernelCheck, PassesWhatIsRightAndNothingLess) {
  setenv("RC_PARAMS", "seed=1 max_success=20 noshrink=1", 0);
  const Device cpu("cpu");
  const tuning::Workbench& bench = detail::Access::state(cpu).tuner.bench();
  std::mutex turn;
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 3; ++round) {
      const conv::Operation operation(random_fused_problem());
      for (const plan::Proposal& proposal : operation.proposals(bench.runtime.capabilities())) {
        if (proposal.candidates.empty()) continue;
        plan::Recipe recipe =
            operation.recipe(proposal.candidates.front(), bench.runtime.capabilities());
        RC_ASSERT(tuning::KernelCheck(operation, recipe).passes(bench, turn));
        --recipe.run.back().groups;
        RC_ASSERT(operation.problem().shuffle.phases() > 1 ||  // That one may have been cropped.
                  !tuning::KernelCheck(operation, recipe).passes(bench, turn));
      }
    }
  }));
}

// On the CPU, a candidate is for a similar size. On a GPU, it reads another's packed weights.
TEST_P(ConvProperty, AnyCandidateOfALaterSizeIsRightAndGivesTheBitsOfItsSpecialisedForm) {
  const hal::Capabilities& device = runtime_.capabilities();
  const auto any_of = [](const std::vector<plan::Candidate>& candidates) {
    return candidates.at(static_cast<std::size_t>(between(0, std::ssize(candidates) - 1)));
  };
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < (compiles_each_problem() ? 1 : 12); ++round) {
      const conv::Operation operation(random_problem());
      const auto other = operation.scaled(as_double(between(3, 30)) / 10);
      if (!other->has_form_of(operation)) continue;
      tuning::Trial trial(runtime_, operation, threads_);
      for (const plan::Proposal& proposal : other->proposals(device)) {
        if (proposal.candidates.empty() || (compiles_each_problem() && sometimes())) continue;
        plan::Candidate candidate = any_of(proposal.candidates);
        if (compiles_each_problem()) {
          const std::vector<plan::Candidate> relatives = operation.relatives(candidate, device);
          if (relatives.empty()) continue;
          const std::string packing = other->recipe(candidate, device).packing;
          candidate = any_of(relatives);
          RC_ASSERT(operation.recipe(candidate, device).packing == packing);
        }
        if (const auto result = is_right_with_either_sizes(trial, candidate); !result)
          RC_FAIL(operation.key() + ": " + result.message());
      }
    }
  }));
}

TEST_P(ConvProperty, AnyCandidateMatchesTheReferenceInFloat64) {
  if (!runtime_.capabilities().float64) GTEST_SKIP() << "the device has no float64";
  EXPECT_TRUE(rc::check([&] {
    conv::Problem problem = random_problem();
    problem.dtype = problem.weight_dtype = DType::float64;
    if (problem.bias_dtype) problem.bias_dtype = DType::float64;
    const conv::Operation operation(problem);
    tuning::Trial trial(runtime_, operation, threads_);
    const auto ranking =
        tuning::ranked(operation.proposals(runtime_.capabilities()), "", "conv2d", "a test");
    const auto index = static_cast<std::size_t>(between(0, std::ssize(ranking) - 1));
    if (const auto result = is_right_between_guards(trial, ranking[index]); !result)
      RC_FAIL(result.message());
  }));
}

TEST_P(ConvProperty, TheTunerCanShortlistAnyProblem) {
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 18; ++round) {
      const auto proposals = conv::Operation(random_problem()).proposals(runtime_.capabilities());
      const auto ranking = tuning::ranked(proposals, "", "conv2d", "a test");
      RC_ASSERT(tuning::shortlist(ranking, runtime_.capabilities()).at(0).is(ranking.front()));
    }
  }));
}

// Random choice would leave some tile shapes untried.
TEST_P(ConvProperty, EveryTileShapeMatchesTheReference) {
  const Layout layout = GetParam().disable.empty() ? Layout::nchw : Layout::nhwc;
  BenchLayer layer{.input = {2, 24, 13, 11},
                   .weights = {136, 24, 3, 2},
                   .options = {.padding = 1, .layout = layout},
                   .bias = true};
  expect_every_tile_right(layer, "");
  layer.options.precision = Precision::fast;
  expect_every_tile_right(layer, "matrix-gemm");
  layer.dtype = DType::float16;
  layer.options.layout = Layout::nhwc;
  take_share_of_tiles(0, 2);
  expect_every_tile_right(layer, "matrix-gemm");
  layer.input[1] = layer.weights[1] = 512;  // Many steps, for the deepest tile too.
  take_share_of_tiles(1, 2);
  expect_every_tile_right(layer, "matrix-gemm");
}

TEST_P(ConvProperty, TilesOfEveryWidthReadTheNarrowestAndTheWidestPanels) {
  if (!compiles_each_problem() || !GetParam().disable.empty())
    GTEST_SKIP() << "only a GPU's tiles share their weights, and alike with any features";
  const hal::Capabilities& device = runtime_.capabilities();
  const conv::Operation operation(conv::validate_layer({.input = {1, 128, 4, 5},
                                                        .weights = {512, 64, 2, 2},
                                                        .options = {.groups = 2},
                                                        .dtype = DType::float16}));
  tuning::Trial trial(runtime_, operation, threads_);
  const auto width = [](const plan::Candidate& each) { return each.configuration["filters"]; };
  for (const plan::Proposal& proposal : operation.proposals(device)) {
    if (proposal.candidates.empty() || !proposal.algorithm.ends_with("-gemm")) continue;
    const auto [narrowest, widest] = std::ranges::minmax(proposal.candidates, {}, width);
    for (const plan::Candidate& owner : {narrowest, widest}) {
      std::set<std::int64_t> tried;
      for (const plan::Candidate& relative : operation.relatives(owner, device)) {
        if (!tried.insert(width(relative)).second) continue;
        EXPECT_TRUE(is_right_between_guards(trial, relative, plan::Sizes::parameters));
      }
      EXPECT_GT(tried.size(), 2);
    }
  }
}

// Some tiles unroll the sum of such a layer.
TEST_P(ConvProperty, EveryMatrixTileMatchesTheReferenceOnAFirstLayer) {
  BenchLayer layer{.input = {2, 3, 21, 18},
                   .weights = {24, 3, 7, 5},
                   .options = {.stride = 2, .padding = 3, .precision = Precision::fast}};
  take_share_of_tiles(0, 3);
  expect_every_tile_right(layer, "matrix-gemm");
  layer.dtype = DType::float16;
  layer.options.layout = Layout::nhwc;
  expect_every_tile_right(layer, "matrix-gemm");
}

// The image ends within a tile along both axes, and the filters within a matrix.
TEST_P(ConvProperty, EveryMatrixWindowTileMatchesTheReference) {
  if (!GetParam().disable.empty()) GTEST_SKIP() << "other features change nothing in it";
  BenchLayer layer{.input = {2, 128, 9, 19},
                   .weights = {20, 128, 3, 3},
                   .options = {.padding = 1, .layout = Layout::nhwc, .precision = Precision::fast},
                   .bias = true};
  expect_every_tile_right(layer, "matrix-window", /*has_residual=*/true);
  layer.dtype = DType::float16;
  expect_every_tile_right(layer, "matrix-window", /*has_residual=*/true);
}

TEST_P(ConvProperty, MatrixWindowsTakeAnyShapeDilationAndLayout) {
  if (!runtime_.capabilities().matrix_units) GTEST_SKIP() << "the device has no matrix units";
  const BenchLayer layers[] = {
      {.input = {1, 21, 20, 12}, .weights = {3, 21, 5, 2}},
      {.input = {1, 44, 6, 18}, .weights = {8, 44, 3, 3}, .options = {.layout = Layout::nhwc}},
      {.input = {2, 48, 7, 21},
       .weights = {18, 16, 2, 3},
       .options = {.padding = 4, .dilation = 3, .groups = 3, .layout = Layout::nhwc}},
      {.input = {1, 16, 1, 40}, .weights = {24, 16, 1, 7}, .options = {.padding = 3}},
  };
  for (BenchLayer layer : layers) {
    layer.dtype = DType::float16;
    const conv::Operation operation(conv::validate_layer(layer));
    tuning::Trial trial(runtime_, operation, threads_);
    const plan::Candidate best = tuning::ranked(operation.proposals(runtime_.capabilities()),
                                                "matrix-window", "conv2d", "a test")
                                     .front();
    EXPECT_TRUE(is_right_with_either_sizes(trial, best)) << operation.key();
  }
}

// The CPU has a kernel for each of these windows. In NCHW its loads overrun their rows.
TEST_P(ConvProperty, EveryUsualDepthwiseWindowMatchesTheReference) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU has one kernel for all";
  for (const std::int64_t side : {3, 5, 7}) {
    for (const std::int64_t stride : {1, 2}) {
      for (const auto& [width, padding] :
           {std::pair<std::int64_t, std::int64_t>{1, 3}, {7, 0}, {37, 2}, {64, 9}}) {
        expect_every_tile_right({.input = {2, 3, 21, width},
                                 .weights = {3, 1, side, side},
                                 .options = {.stride = stride, .padding = padding, .groups = 3},
                                 .bias = true},
                                "depthwise");
        expect_every_tile_right({.input = {2, 19, 9, width},  // The last vector is partial.
                                 .weights = {19, 1, side, side},
                                 .options = {.stride = stride,
                                             .padding = padding,
                                             .groups = 19,
                                             .layout = Layout::nhwc},
                                 .bias = true},
                                "depthwise", /*has_residual=*/true);
      }
    }
  }
}

TEST_P(ConvProperty, EveryDepthwisePatchOfFourChannelsMatchesTheReference) {
  if (!compiles_each_problem()) GTEST_SKIP() << "only a GPU's threads take such patches";
  BenchLayer layer{
      .input = {2, 12, 11, 17},
      .weights = {12, 1, 3, 2},
      .options = {.stride = {2, 1}, .padding = 1, .groups = 12, .layout = Layout::nhwc},
      .bias = true};
  if (GetParam().disable.empty()) {
    layer.options.stride = {1, 2};
    layer.options.dilation = {2, 3};
    layer.dtype = DType::float16;
  }
  expect_every_tile_right(layer, "depthwise", /*has_residual=*/true);
}

// The CPU loads these strides with vectors of every length, and may join the output's rows.
TEST_P(ConvProperty, WindowsThatDoNotOverlapMatchTheReference) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU treats them like any other";
  for (const std::int64_t stride : {2, 4}) {
    for (const std::int64_t outputs : {5, 9, 17, 33}) {
      for (const std::int64_t side : {std::int64_t{1}, stride}) {
        const std::int64_t extent = ((outputs - 1) * stride) + side;  // The last element is read.
        expect_every_tile_right({.input = {1, 2, (4 * stride) + side, extent},
                                 .weights = {7, 2, side, side},
                                 .options = {.stride = stride}},
                                "");
      }
    }
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      expect_every_tile_right(
          {.input = {2, 12, 19, 38},
           .weights = {12, 4, stride, stride},
           .options = {.stride = stride, .padding = 1, .groups = 3, .layout = layout}},
          "grouped");
    }
  }
}

// The CPU skips the products that would make only outputs past the edge.
TEST_P(ConvProperty, WinogradTilesCutByTheEdgeMatchTheReference) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU computes whole tiles";
  for (const std::int64_t stride : {1, 2}) {
    for (const std::int64_t height : {1, 4, 6, 7}) {
      for (const std::int64_t width : {1, 2, 7, 8, 67}) {  // The last takes several blocks.
        expect_every_tile_right(
            {.input = {2, 5, height * stride, width * stride},
             .weights = {19, 5, 3, 3},
             .options = {.stride = stride, .padding = 1, .precision = Precision::fast},
             .bias = true},
            "winograd");
      }
    }
  }
  for (const std::int64_t down : {1, 2}) {  // Only the undilated axis skips.
    expect_every_tile_right({.input = {1, 6, 11, 11},
                             .weights = {10, 3, 3, 3},
                             .options = {.dilation = {down, 3 - down}, .groups = 2}},
                            "winograd");
  }
}

// The CPU transposes with the widest vector that fits, and ends each axis by overlapping.
TEST_P(ConvProperty, TransposedBlocksOfEverySizeMatchTheReference) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU gathers each element";
  for (const DType dtype : {DType::float32, DType::float16}) {
    for (const std::int64_t width : {3, 4, 7, 9, 17}) {
      for (const std::int64_t depth : {3, 5, 9, 21}) {
        BenchLayer layer{.input = {1, depth, 3, width},
                         .weights = {depth, depth, 3, 3},
                         .options = {.padding = 1},
                         .dtype = dtype};
        expect_every_tile_right(layer, "", /*has_residual=*/true);
        layer.options.stride = 2;
        expect_every_tile_right(layer, "");
        layer.input[1] = layer.weights[0] = 3 * depth;
        layer.options = {.padding = 1, .groups = 3, .layout = Layout::nhwc};
        expect_every_tile_right(layer, "grouped", /*has_residual=*/true);
      }
    }
  }
}

// Some taps serve no pixel of a tile, and some pixels have no tap.
TEST_P(ConvProperty, TapsMostlyInThePaddingMatchTheReference) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU multiplies the padding too";
  for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
    for (const auto& [dilation, padding] : {std::pair(6, 6), {12, 12}, {1, 7}}) {
      expect_every_tile_right({.input = {2, 420, 9, 13},  // Several chunks of channels.
                               .weights = {20, 420, 3, 3},
                               .options = {.stride = {2, 1},
                                           .padding = padding,
                                           .dilation = dilation,
                                           .layout = layout},
                               .bias = true},
                              "tap-gemm");
    }
    expect_every_tile_right({.input = {1, 840, 5, 7},
                             .weights = {40, 420, 3, 3},
                             .options = {.padding = 2, .groups = 2, .layout = layout},
                             .dtype = DType::float16},
                            "tap-gemm");
  }
}

// In NHWC the CPU's whole panels go from the registers to the output.
TEST_P(ConvProperty, EveryPanelWidthMatchesTheReferenceInNhwc) {
  if (compiles_each_problem()) GTEST_SKIP() << "a GPU has no panels";
  expect_every_tile_right({.input = {1, 24, 5, 11},
                           .weights = {136, 24, 1, 1},
                           .options = {.layout = Layout::nhwc},
                           .bias = true},
                          "implicit-gemm");
}

}  // namespace
}  // namespace sporkle::testing
