#include "ops/conv/gpu/constants.hpp"

#include <bit>
#include <utility>

#include "ops/conv/summation.hpp"

namespace sporkle::conv {
namespace {

std::int64_t flag(bool value) {
  return value ? 1 : 0;
}

}  // namespace

Constants weight_constants(const Problem& problem, Constants extra) {
  extra.insert(extra.end(), {{"GROUPS", problem.groups},
                             {"CHANNELS", problem.channels},
                             {"FILTERS", problem.filters},
                             {"KERNEL_HEIGHT", problem.y.kernel},
                             {"KERNEL_WIDTH", problem.x.kernel},
                             {"WEIGHTS_HALF", flag(problem.weight_dtype == DType::float16)},
                             {"WEIGHTS_TRANSPOSED", flag(problem.weights_transposed)}});
  return extra;
}

Constants problem_constants(const Problem& problem, Constants extra) {
  extra.insert(extra.end(),
               {{"BATCH", problem.batch},
                {"INPUT_HEIGHT", problem.y.input},
                {"INPUT_WIDTH", problem.x.input},
                {"OUTPUT_HEIGHT", problem.y.output},
                {"OUTPUT_WIDTH", problem.x.output},
                {"STRIDE_Y", problem.y.stride},
                {"STRIDE_X", problem.x.stride},
                {"DILATION_Y", problem.y.dilation},
                {"DILATION_X", problem.x.dilation},
                {"PAD_TOP", problem.y.pad},
                {"PAD_LEFT", problem.x.pad},
                {"PADDED_Y", flag(problem.y.reads_padding(0, problem.y.output))},
                {"PADDED_X", flag(problem.x.reads_padding(0, problem.x.output))},
                {"INPUT_NHWC", flag(problem.input_layout == Layout::nhwc)},
                {"OUTPUT_NHWC", flag(problem.output_layout == Layout::nhwc)},
                {"OUTPUT_HAS_QUADS", flag(problem.output_has_quads())},
                {"HALF", flag(problem.dtype == DType::float16)},
                {"HAS_BIAS", flag(problem.bias_dtype.has_value())},
                {"BIAS_HALF", flag(problem.bias_dtype == DType::float16)},
                {"HAS_RESIDUAL", flag(problem.has_residual)},
                {"PLAIN_BLOCKS", kPlainBlocks},
                {"ACTIVATION", static_cast<std::int64_t>(problem.activation.kind)},
                {"SLOPE_BITS", std::bit_cast<std::int32_t>(problem.activation.slope)}});
  return weight_constants(problem, std::move(extra));
}

}  // namespace sporkle::conv
