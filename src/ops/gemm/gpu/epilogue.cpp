#include "ops/gemm/gpu/epilogue.hpp"

#include <bit>

namespace sporkle::linalg {

void Epilogue::declare(Arguments& arguments) const {
  arguments.constants({{"HALF", flag(dtype == DType::float16)},
                       {"HAS_BIAS", flag(bias_dtype.has_value())},
                       {"BIAS_HALF", flag(bias_dtype == DType::float16)},
                       {"HAS_RESIDUAL", flag(has_residual)},
                       {"COLUMNS_ADJACENT", flag(columns_adjacent)},
                       {"ACTIVATION", static_cast<std::int64_t>(activation.kind)},
                       {"SLOPE_BITS", std::bit_cast<std::int32_t>(activation.slope)},
                       {"PLAIN_BLOCKS", kPlainBlocks},
                       {"FUSED", flag(fused.has_value())}});
  if (integers) {
    arguments.constants({{"INTEGERS", 1},
                         {"USES_DOT_PRODUCTS", 1},
                         {"INPUT_SIGNED", flag(integers->input == DType::int8)},
                         {"PADDING_WORD", integers->padding_word()},
                         {"SUM_COLUMNS", biases},
                         {"RESIDUAL_SIGNED", flag(integers->residual == DType::int8)},
                         {"ROUNDS_FIRST", flag(integers->rounds_first)},
                         {"GIVES_SUMS", flag(integers->output == DType::int32)},
                         {"GIVES_CODES", flag(integers->gives_codes())}});
  }
  if (!fused) return;
  const auto& [y, x] = fused->shuffle;
  const std::int64_t channels = biases / fused->shuffle.phases();
  arguments.constants({{"SUM_COLUMNS", biases},
                       {"RESIDUAL_OFFSET", fused->residual.offset},
                       {"RESIDUAL_PITCH", fused->residual.pitch_for(channels)},
                       {"OPERAND_OFFSET", fused->operand.offset},
                       {"OPERAND_PITCH", fused->operand.pitch_for(channels)},
                       {"STORE_OFFSET", fused->output.offset},
                       {"STORE_PITCH", fused->output.pitch_for(channels)},
                       {"SHUFFLE_Y", y.block},
                       {"SHUFFLE_X", x.block},
                       {"CROP_TOP", y.before},
                       {"CROP_BOTTOM", y.after},
                       {"CROP_LEFT", x.before},
                       {"CROP_RIGHT", x.after},
                       {"HAS_TAIL", flag(fused->has_tail)},
                       {"HAS_OPERAND", flag(fused->has_operand)},
                       {"TAIL_VECTORS", fused->vectors}});
}

void Epilogue::declare_image(Arguments& arguments) const {
  if (!fused || fused->shuffle.phases() == 1) return;
  arguments.sizes({{"SIZE_OUTPUT_HEIGHT", fused->height}, {"SIZE_OUTPUT_WIDTH", fused->width}})
      .divisors({{"RECIPROCAL_OUTPUT_PLANE", fused->height * fused->width},
                 {"RECIPROCAL_OUTPUT_WIDTH", fused->width}});
}

}  // namespace sporkle::linalg
