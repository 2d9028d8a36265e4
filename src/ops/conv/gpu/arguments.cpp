#include "ops/conv/gpu/arguments.hpp"

namespace sporkle::conv {
namespace {

using linalg::flag;

void declare_filters(linalg::Arguments& arguments, const Problem& problem) {
  arguments.constants({{"GROUPS", problem.groups},
                       {"CHANNELS", problem.channels},
                       {"FILTERS", problem.filters},
                       {"KERNEL_HEIGHT", problem.y.kernel},
                       {"KERNEL_WIDTH", problem.x.kernel},
                       {"WEIGHTS_HALF", flag(problem.weight_dtype == DType::float16)},
                       {"WEIGHTS_TRANSPOSED", flag(problem.weights_transposed)}});
}

linalg::Epilogue::Fused fused_of(const Problem& problem) {
  return {.residual = problem.residual_slice,
          .operand = problem.operand_slice,
          .output = problem.output_slice,
          .shuffle = problem.shuffle,
          .height = problem.y.output,
          .width = problem.x.output,
          .has_tail = problem.tail.function != nullptr,
          .has_operand = problem.tail.has_operand,
          .vectors = problem.tail.vectors};
}

linalg::Epilogue epilogue_of(const Problem& problem) {
  const bool is_nhwc = problem.output_layout == Layout::nhwc;
  return {.dtype = problem.dtype,
          .bias_dtype = problem.bias_dtype,
          .has_residual = problem.has_residual,
          .activation = problem.activation,
          .biases = problem.groups * problem.filters,
          .bias_stride = is_nhwc ? 1 : problem.y.output * problem.x.output,
          .columns_adjacent = is_nhwc,
          .fused = problem.has_plain_epilogue() ? std::nullopt : std::optional(fused_of(problem)),
          .integers = problem.integers};
}

// A size-free kernel assumes only what holds at every size, here and in the next.
bool has_quads(const Problem& problem, plan::Sizes sizes) {
  return problem.output_has_quads() &&
         (sizes == plan::Sizes::constants || problem.output_layout == Layout::nhwc);
}

bool may_read_padding(const Axis& axis, plan::Sizes sizes) {
  return sizes == plan::Sizes::constants ? axis.reads_padding(0, axis.output)
                                         : !axis.is_pointwise();
}

}  // namespace

linalg::Arguments filter_arguments(const hal::Shader& shader, const Problem& problem) {
  linalg::Arguments arguments(shader, plan::Sizes::constants);
  declare_filters(arguments, problem);
  arguments.constants({{"THREADS", linalg::kElementThreads}});
  if (problem.integers) arguments.constants({{"INTEGERS", 1}});
  return arguments;
}

linalg::Arguments problem_arguments(const hal::Shader& shader, const Problem& problem,
                                    plan::Sizes sizes) {
  const Axis& y = problem.y;
  const Axis& x = problem.x;
  linalg::Arguments arguments(shader, sizes);
  declare_filters(arguments, problem);
  epilogue_of(problem).declare(arguments);
  arguments
      .constants({{"STRIDE_Y", y.stride},
                  {"STRIDE_X", x.stride},
                  {"DILATION_Y", y.dilation},
                  {"DILATION_X", x.dilation},
                  {"PADDED_Y", flag(may_read_padding(y, sizes))},
                  {"PADDED_X", flag(may_read_padding(x, sizes))},
                  {"POINTWISE", flag(y.is_pointwise() && x.is_pointwise())},
                  {"INPUT_NHWC", flag(problem.input_layout == Layout::nhwc)},
                  {"INPUT_OFFSET", problem.input_slice.offset},
                  {"INPUT_PITCH", problem.input_slice.pitch_for(problem.input().channels)},
                  {"OUTPUT_NHWC", flag(problem.output_layout == Layout::nhwc)},
                  {"OUTPUT_HAS_QUADS", flag(has_quads(problem, sizes))}})
      .sizes({{"SIZE_BATCH", problem.batch},
              {"SIZE_INPUT_HEIGHT", y.input},
              {"SIZE_INPUT_WIDTH", x.input},
              {"SIZE_OUTPUT_HEIGHT", y.output},
              {"SIZE_OUTPUT_WIDTH", x.output},
              {"SIZE_PAD_TOP", y.pad},
              {"SIZE_PAD_LEFT", x.pad}})
      .divisors({{"RECIPROCAL_OUTPUT_PLANE", y.output * x.output},
                 {"RECIPROCAL_OUTPUT_WIDTH", x.output}});
  return arguments;
}

linalg::SplitK split_k(const Problem& problem, std::int64_t splits, plan::Sizes sizes) {
  return {.outputs = problem.outputs(),
          .splits = splits,
          .sum_bytes = problem.sum_bytes(),
          .has_quads = has_quads(problem, sizes)};
}

plan::Recipe split_k_recipe(const Problem& problem, std::int64_t splits, plan::Sizes sizes,
                            linalg::Arguments& multiply, plan::Slot weights,
                            const plan::Workload& multiplying, const hal::Capabilities& device) {
  const linalg::SplitK split = split_k(problem, splits, sizes);
  split.declare(multiply);
  return split.recipe(multiply.step({kInput, weights, kBias, kResidual, kOutput, plan::kScratch},
                                    multiplying, device),
                      epilogue_of(problem), sizes, device);
}

}  // namespace sporkle::conv
