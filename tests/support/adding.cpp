#include "support/adding.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <numeric>
#include <vector>

#include "plan/plan.hpp"

namespace sporkle::testing {

plan::Step adding(const hal::Capabilities& device, plan::Slot from, plan::Slot to,
                  const hal::Parameters& parameters, std::int64_t groups) {
  static constexpr hal::Shader kShader{"adding", R"(
    layout(local_size_x = 64) in;
    READS(0, uint, from);
    WRITES(1, uint, to);
    void main() {
      uint word = group_index() * 64u + gl_LocalInvocationIndex;
      uint added = 0u;
      for (uint i = 0u; i < 12u; ++i) added += word % 12u == i ? launch_parameter(i) : 0u;
      to.at[word] = from.at[word] + added;
    })"};
  struct Kernel final : hal::NativeKernel {
    void run(const Buffers& buffers, std::int64_t group, std::byte* /*scratch*/) const override {
      const std::size_t first = static_cast<std::size_t>(group) * kAddedWords;
      for (std::size_t word = first; word < first + kAddedWords; ++word) {
        static_cast<std::uint32_t*>(buffers[1])[word] =
            static_cast<const std::uint32_t*>(buffers[0])[word] +
            buffers.parameters[word % kParameters];
      }
    }
  };
  return {.source = device.code == hal::Code::native ? hal::Source(std::make_shared<Kernel>())
                                                     : hal::GlslSource{&kShader, {}},
          .bindings = {from, to},
          .groups = groups,
          .parameters = parameters};
}

void expect_offsets_and_parameters_to_arrive(hal::Runtime& runtime) {
  constexpr std::size_t kGrain = hal::kBufferGrain;
  std::vector<std::uint32_t> words(8 * kAddedWords);
  std::iota(words.begin(), words.end(), 0);
  const hal::Lease input = runtime.allocate(8 * kGrain, "the input");
  const hal::Lease output = runtime.allocate(8 * kGrain, "the output");
  for (const hal::Buffer* const buffer : {input.get(), output.get()})
    runtime.write(*buffer, {words, {std::ssize(words)}}, DType::uint32);

  hal::Parameters first{};
  hal::Parameters second{};
  std::iota(first.begin(), first.end(), 1000);
  std::iota(second.begin(), second.end(), 0xffff0000);
  plan::Recipe recipe{.run = {adding(runtime.capabilities(), 0, plan::kArena, first, 2),
                              adding(runtime.capabilities(), plan::kArena, 1, second, 2)},
                      .arena_bytes = {3 * kGrain}};
  recipe.run[0].offsets = {6 * kGrain, kGrain};
  recipe.run[1].offsets = {kGrain, 3 * kGrain};
  plan::Plan plan(runtime, recipe);
  plan.submit(plan::Operands{input.get(), output.get()});

  std::vector<std::uint32_t> expected = words;
  for (std::size_t i = 0; i < 2 * kAddedWords; ++i) {
    expected[(3 * kAddedWords) + i] =
        words[(6 * kAddedWords) + i] + first[i % kParameters] + second[i % kParameters];
  }
  runtime.read(*output, words.data(), 8 * kGrain);
  EXPECT_EQ(words, expected);
}

}  // namespace sporkle::testing
