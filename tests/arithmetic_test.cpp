// The optional kinds of arithmetic, as the prelude gives them to a shader.
#include <gmock/gmock.h>

#include <bit>
#include <numeric>

#include "plan/plan.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

class ShaderArithmetic : public DeviceTest {
 protected:
  using Words = std::vector<std::uint32_t>;
  static constexpr std::int64_t kThreads = hal::baseline::kThreads;

  void SetUp() override {
    if (runtime_.capabilities().code != hal::Code::glsl) GTEST_SKIP() << "it runs no shaders";
  }

  // Runs `body` in one workgroup, whose thread `i` may read and replace `words.at[i]`.
  Words run(std::string_view body, Words words, hal::Constants constants, bool uses_subgroups) {
    hal::GlslSource source = hal::GlslSource::own(
        "test", fmt::format("layout(local_size_x = {}) in;\nUPDATES(0, uint, words);\n"
                            "void main() {{\nuint i = gl_LocalInvocationIndex;\n{}\n}}\n",
                            kThreads, body));
    source.constants = std::move(constants);
    source.uses_subgroups = uses_subgroups;
    const std::size_t bytes = words.size() * sizeof(std::uint32_t);
    const hal::Lease buffer = runtime_.allocate(bytes, "a test");
    runtime_.write(*buffer, {words, {std::ssize(words)}}, DType::uint32);
    plan::Plan plan(runtime_, {.run = {{.source = source, .bindings = {0}, .groups = 1}}});
    plan.submit(plan::Operands{buffer.get()});
    runtime_.read(*buffer, words.data(), bytes);
    return words;
  }

  const hal::Arithmetic& arithmetic_ = runtime_.capabilities().arithmetic;
};
SPORKLE_ON_EVERY_DEVICE(ShaderArithmetic);

TEST_P(ShaderArithmetic, SubgroupsAreFullAndOfTheStatedSize) {
  const auto size = static_cast<std::uint32_t>(arithmetic_.subgroup_threads);
  if (size == 0) GTEST_SKIP() << "it has no subgroups";
  Words expected(kThreads);
  for (std::uint32_t i = 0; i < kThreads; ++i) expected[i] = (1000 * size) + (i ^ 1U);
  EXPECT_EQ(run("i = gl_SubgroupID * SUBGROUP_THREADS + gl_SubgroupInvocationID;\n"
                "words.at[i] = subgroupAdd(1000u) + subgroupShuffleXor(i, 1u);",
                Words(kThreads), {}, true),
            expected);
}

TEST_P(ShaderArithmetic, Float16VectorsMultiply) {
  if (!arithmetic_.float16) GTEST_SKIP() << "it does not compute in float16";
  constexpr std::uint32_t kThreeAndMinusTwo = 0x4200C000;
  constexpr std::uint32_t kNineAndFour = 0x48804400;
  EXPECT_THAT(run("f16vec2 x = unpackFloat2x16(words.at[i]); words.at[i] = packFloat2x16(x * x);",
                  Words(kThreads, kThreeAndMinusTwo), {{"USES_FLOAT16", 1}}, false),
              ::testing::Each(kNineAndFour));
}

TEST_P(ShaderArithmetic, DotProductsTakeEachSignedness) {
  Words words(3 * kThreads);
  for (std::uint32_t i = 0; i < words.size(); ++i) words[i] = i * 0x9E3779B9U;
  Words expected(words.size());
  using Signed = std::array<std::int8_t, 4>;
  using Unsigned = std::array<std::uint8_t, 4>;
  const auto dot = [](auto a, auto b) {
    return static_cast<std::uint32_t>(std::inner_product(a.begin(), a.end(), b.begin(), 0));
  };
  for (std::size_t i = 0; i < words.size(); i += 3) {
    expected[i] = dot(std::bit_cast<Signed>(words[i]), std::bit_cast<Signed>(words[i + 1]));
    expected[i + 1] = dot(std::bit_cast<Unsigned>(words[i]), std::bit_cast<Unsigned>(words[i + 1]));
    expected[i + 2] = dot(std::bit_cast<Signed>(words[i]), std::bit_cast<Unsigned>(words[i + 1]));
  }
  EXPECT_EQ(run("uint a = words.at[3u * i], b = words.at[3u * i + 1u];\n"
                "words.at[3u * i] = uint(dot_s8(a, b));\n"
                "words.at[3u * i + 1u] = dot_u8(a, b);\n"
                "words.at[3u * i + 2u] = uint(dot_s8_u8(a, b));",
                words, {{"USES_DOT_PRODUCTS", 1}}, false),
            expected);
}

}  // namespace
}  // namespace sporkle::testing
