#include "ops/builtin/vector_windows.hpp"

#include <bit>

#include "ops/gemm/gpu/arguments.hpp"
#include "shaders/vector_pool.hpp"
#include "shaders/vector_resample.hpp"

namespace sporkle::builtin {
namespace {

// Its sizes are always parameters, so that one program serves layers that differ only in those.
linalg::Arguments vector_arguments(const hal::Shader& shader, const VectorWindows& kernel) {
  linalg::Arguments arguments(shader, plan::Sizes::parameters);
  arguments.constants({{"THREADS", linalg::kElementThreads},
                       {"LANES", kernel.lanes},
                       {"HALF", linalg::flag(kernel.output_dtype == DType::float16)},
                       {"INPUT_HALF", linalg::flag(kernel.input_dtype == DType::float16)},
                       {"COPIES", 0}});
  return arguments;
}

plan::Step vector_step(const linalg::Arguments& arguments, const VectorWindows& kernel,
                       std::int64_t threads, std::int64_t taps,
                       std::initializer_list<Operand> arrays) {
  const std::size_t bytes = static_cast<std::size_t>(kernel.lanes) * size_of(kernel.input_dtype);
  plan::Step step = arguments.step({}, linalg::streaming(threads, taps + 1, bytes), *kernel.device);
  for (const Operand& array : arrays) add_binding(step, array);
  return step;
}

}  // namespace

std::optional<VectorWindows> VectorWindows::of(const hal::Capabilities& device, DType input,
                                               DType output, std::int64_t grain,
                                               std::int64_t taps) {
  constexpr std::int64_t kMostTaps = 25;      // They are unrolled, and summed in one block.
  constexpr std::int64_t kMostForOctets = 9;  // More take long enough to want more threads.
  if (device.code != hal::Code::glsl || grain % 4 != 0 || taps > kMostTaps) return std::nullopt;
  const bool has_halves = input == DType::float16 || output == DType::float16;
  return VectorWindows{&device, input, output,
                       has_halves && grain % 8 == 0 && taps <= kMostForOctets ? 8 : 4};
}

plan::Step VectorWindows::pool(const Pooling& pooling, std::int64_t images, std::int64_t channels,
                               Operand input, Operand output, linalg::Slice from,
                               linalg::Slice to) const {
  const auto& [kind, y, x] = pooling;
  const std::int64_t pixels = images * y.output * x.output;
  linalg::Arguments arguments = vector_arguments(shaders::vector_pool, *this);
  arguments
      .constants({{"VECTORS", channels / lanes},
                  {"INPUT_OFFSET", from.offset},
                  {"INPUT_PITCH", from.pitch_for(channels)},
                  {"OUTPUT_OFFSET", to.offset},
                  {"OUTPUT_PITCH", to.pitch_for(channels)},
                  {"KERNEL_Y", y.kernel},
                  {"KERNEL_X", x.kernel},
                  {"STRIDE_Y", y.stride},
                  {"STRIDE_X", x.stride},
                  {"DILATION_Y", y.dilation},
                  {"DILATION_X", x.dilation}})
      .sizes({{"SIZE_PIXELS", pixels},
              {"SIZE_INPUT_HEIGHT", y.input},
              {"SIZE_INPUT_WIDTH", x.input},
              {"SIZE_OUTPUT_HEIGHT", y.output},
              {"SIZE_OUTPUT_WIDTH", x.output},
              {"SIZE_PAD_TOP", y.pad_before},
              {"SIZE_PAD_LEFT", x.pad_before}})
      .divisors({{"RECIPROCAL_OUTPUT_HEIGHT", y.output}, {"RECIPROCAL_OUTPUT_WIDTH", x.output}});
  return vector_step(arguments, *this, pixels * channels / lanes, y.kernel * x.kernel,
                     {input, output});
}

plan::Step VectorWindows::resample(const ResampleKernel::Table& table, const Middle& shape,
                                   Operand input, Operand output, linalg::Slice to) const {
  const std::int64_t vectors = shape.inner / lanes;
  const std::int64_t count = shape.outer * table.length * vectors;
  linalg::Arguments arguments = vector_arguments(shaders::vector_resample, *this);
  arguments.constants({{"TAPS", table.taps}})
      .sizes({{"SIZE_COUNT", count},
              {"SIZE_VECTORS", vectors},
              {"SIZE_LENGTH", shape.length},
              {"SIZE_OUTPUT_LENGTH", table.length},
              {"SIZE_OUTPUT_OFFSET", to.offset},
              {"SIZE_OUTPUT_PITCH", to.pitch_for(shape.inner)},
              {"SIZE_FILL_BITS", std::bit_cast<std::uint32_t>(table.fill)}})
      .divisors({{"RECIPROCAL_VECTORS", vectors}, {"RECIPROCAL_OUTPUT_LENGTH", table.length}});
  return vector_step(arguments, *this, count, table.taps,
                     {input, table.sources, table.weights, output});
}

}  // namespace sporkle::builtin
