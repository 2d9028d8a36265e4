#include "ops/matmul/gpu/arguments.hpp"

#include <bit>

namespace sporkle::matmul {

using linalg::flag;

linalg::Epilogue epilogue_of(const Problem& p) {
  return {.dtype = p.dtype,
          .bias_dtype = p.bias_dtype,
          .has_residual = false,
          .activation = p.activation,
          .biases = p.n,
          .bias_stride = 1,
          .columns_adjacent = true};
}

linalg::Arguments arguments_of(const hal::Shader& shader, const Problem& p, plan::Sizes sizes) {
  linalg::Arguments arguments(shader, sizes);
  epilogue_of(p).declare(arguments);
  arguments
      .constants({{"B_HALF", flag(p.b_dtype == DType::float16)},
                  {"A_ALONG_K", flag(!p.a.is_transposed)},
                  {"B_ALONG_K", flag(p.b.is_transposed)},
                  {"INTERLEAVED", flag(p.interleaves_output)},
                  {"SCALE_BITS", std::bit_cast<std::int32_t>(p.scale)}})
      .sizes({{"SIZE_M", p.m},
              {"SIZE_N", p.n},
              {"SIZE_K", p.k},
              {"SIZE_INNER", p.batch[1]},
              {"SIZE_A_OUTER_STRIDE", p.a.batch[0]},
              {"SIZE_A_INNER_STRIDE", p.a.batch[1]},
              {"SIZE_A_LEADING", p.a.leading},
              {"SIZE_B_OUTER_STRIDE", p.b.batch[0]},
              {"SIZE_B_INNER_STRIDE", p.b.batch[1]},
              {"SIZE_B_LEADING", p.b.leading}});
  return arguments;
}

}  // namespace sporkle::matmul
