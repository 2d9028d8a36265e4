// A GPU's tiled kernels move an operand without looking at it. So they serve codes too, as a
// problem with fewer and wider channels: pairs for matrix units, and words for dot products.
#include "ops/conv/integer/integer.hpp"

namespace sporkle::conv {
namespace {

template <DType kElement>
Problem with_wide_channels(Problem problem) {
  problem.channels /= static_cast<std::int64_t>(size_of(kElement));
  problem.dtype = problem.weight_dtype = kElement;
  return problem;
}

template <Algorithm (*kMake)(), DType kElement>
Algorithm on_wide_channels() {
  static const Algorithm kPlain = kMake();
  constexpr auto kWide = with_wide_channels<kElement>;
  using Device = const hal::Capabilities&;
  using Setting = const plan::Configuration&;
  Algorithm algorithm = kPlain;
  algorithm.refusal = [](const Problem& problem, Device device) {
    const std::string reason = lacks_whole_words(problem, device);
    return reason.empty() ? kPlain.refusal(kWide(problem), device) : reason;
  };
  algorithm.configurations = [](const Problem& problem, Device device) {
    return kPlain.configurations(kWide(problem), device);
  };
  algorithm.recipe = [](const Problem& problem, Setting chosen, Device device, plan::Sizes sizes) {
    return kPlain.recipe(kWide(problem), chosen, device, sizes);
  };
  algorithm.fit = [](const Problem& problem, Setting like, Device device) {
    return plan::fit(kPlain, kWide(problem), like, device);
  };
  algorithm.relatives = [](const Problem& problem, Setting owner, Device device) {
    return plan::relatives(kPlain, kWide(problem), owner, device);
  };
  return algorithm;
}

}  // namespace

std::string lacks_whole_words(const Problem& problem, const hal::Capabilities& /*device*/) {
  constexpr std::int64_t kGrain = linalg::Requantisation::kGrain;
  return problem.channels % kGrain == 0 && problem.filters % kGrain == 0
             ? ""
             : "it needs channels and filters in fours";
}

std::vector<Algorithm> integer_algorithms() {
  return {cpu_integer_gemm(),
          on_wide_channels<gpu_implicit_gemm, DType::float32>(),
          on_wide_channels<gpu_matrix_gemm, DType::float16>(),
          on_wide_channels<gpu_matrix_window, DType::float16>(),
          portable_integer_conv(hal::Code::glsl),
          portable_integer_conv(hal::Code::plain_glsl)};
}

}  // namespace sporkle::conv
