// Highway includes this file again for each instruction set.
#include "tune/probe/kernels.hpp"

#include <algorithm>
#include <cstring>
#include <memory>

#include "device/highway.hpp"
#include "shaders/probe_copy.hpp"
#include "shaders/probe_matrix.hpp"
#include "shaders/probe_multiply_add.hpp"
#include "shaders/probe_read.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tune/probe/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sporkle::probing::HWY_NAMESPACE {

namespace {

namespace hn = hwy::HWY_NAMESPACE;

void multiply_add(const hal::NativeKernel::Buffers& buffers, std::int64_t group) {
  constexpr hn::ScalableTag<float> kTag;
  const auto* const in = static_cast<const float*>(buffers[1]);
  for (std::int64_t t = 0; t < kThreads; t += std::int64_t{hn::MaxLanes(kTag)}) {
    const auto a = hn::Load(kTag, in + kThreads + t);
    const auto b = hn::Load(kTag, in + (2 * kThreads) + t);
    hn::Vec<decltype(kTag)> chains[kChains];
    HWY_UNROLL(12)
    for (int c = 0; c < kChains; ++c) {
      chains[c] = hn::Add(hn::Load(kTag, in + t), hn::Set(kTag, static_cast<float>(c)));
    }
    for (std::int64_t step = 0; step < kSteps; ++step) {
      HWY_UNROLL(12)
      for (auto& chain : chains) chain = hn::MulAdd(chain, a, b);
    }
    auto sum = hn::Zero(kTag);
    HWY_UNROLL(12)
    for (const auto& chain : chains) sum = hn::Add(sum, chain);
    hn::Store(sum, kTag, static_cast<float*>(buffers[0]) + (group * kThreads) + t);
  }
}

void read(const hal::NativeKernel::Buffers& buffers, std::int64_t group) {
  constexpr hn::ScalableTag<std::uint32_t> kTag;
  constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
  constexpr std::int64_t kSums = 4;
  const std::int64_t words = *static_cast<const std::uint32_t*>(buffers[2]);
  hn::Vec<decltype(kTag)> sums[kSums];
  HWY_UNROLL(4)
  for (auto& sum : sums) sum = hn::Zero(kTag);
  for (std::int64_t first = 0; first < kReadWords; first += kLeastWords) {
    const auto* const run = static_cast<const std::uint32_t*>(buffers[1]) +
                            (((group * kReadWords) + first) & (words - 1));
    for (std::int64_t i = 0; i < kLeastWords; i += kSums * kLanes) {
      HWY_UNROLL(4)
      for (int s = 0; s < kSums; ++s) {
        sums[s] = hn::Add(sums[s], hn::Load(kTag, run + i + (s * kLanes)));
      }
    }
  }
  auto* const out = static_cast<std::uint32_t*>(buffers[0]) + (group * kThreads);
  std::fill_n(out, kThreads, 0);
  hn::Store(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), kTag, out);
}

}  // namespace
}  // namespace sporkle::probing::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sporkle::probing {
namespace {

class Native final : public hal::NativeKernel {
 public:
  using Function = void(const Buffers&, std::int64_t group);

  explicit Native(Function* function) : function_(function) {}

  void run(const Buffers& buffers, std::int64_t group, std::byte* /*scratch*/) const override {
    function_(buffers, group);
  }

 private:
  Function* function_;
};

void copy(const hal::NativeKernel::Buffers& buffers, std::int64_t group) {
  std::memcpy(static_cast<std::uint32_t*>(buffers[0]) + (group * kCopyWords),
              static_cast<const std::uint32_t*>(buffers[1]) + (group * kCopyWords),
              kCopyWords * sizeof(std::uint32_t));
}

hal::Source source_for(const hal::Capabilities& device, Native::Function* native,
                       hal::GlslSource glsl) {
  if (device.code == hal::Code::native) return std::make_shared<Native>(native);
  glsl.constants = glsl.constants.with({"THREADS", kThreads});
  return glsl;
}

}  // namespace

hal::Source multiply_add_kernel(const hal::Capabilities& device) {
  return source_for(device, SPORKLE_FOR_SIMD(device.simd, multiply_add),
                    {&shaders::probe_multiply_add, {{"CHAINS", kChains}, {"STEPS", kSteps}}});
}

hal::Source read_kernel(const hal::Capabilities& device) {
  return source_for(device, SPORKLE_FOR_SIMD(device.simd, read),
                    {&shaders::probe_read, {{"QUADS", kReadWords / 4}}});
}

hal::Source copy_kernel(const hal::Capabilities& device) {
  return source_for(device, copy, {&shaders::probe_copy, {{"QUADS", kCopyWords / 4}}});
}

hal::Source matrix_kernel(const hal::Capabilities& device) {
  return hal::GlslSource{
      &shaders::probe_matrix, {{"THREADS", device.usual_threads()}, {"SUMS", kMatrixSums}}, true};
}

}  // namespace sporkle::probing
#endif
