// Which commands may run side by side, and what a shader's text says of its buffers and threads.
#include "device/barriers.hpp"

#include <random>
#include <ranges>

#include "core/error.hpp"
#include "device/shader_text.hpp"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

class Barriers : public ::testing::Test {
 protected:
  static constexpr std::size_t kCells = 12;

  Barriers() { program_.read_only = 0b011; }

  // Reads two cells of the arena, and writes a third.
  [[nodiscard]] hal::Launch launch(std::size_t a, std::size_t b, std::size_t result) const {
    constexpr std::size_t kCell = hal::kBufferGrain;
    return {.program = &program_,
            .buffers = {&arena_, &arena_, &arena_},
            .offsets = {a * kCell, b * kCell, result * kCell},
            .extents = {kCell, kCell, kCell}};
  }

  static std::vector<std::vector<std::size_t>> levels_of(
      const std::vector<hal::Command>& commands) {
    std::vector<std::vector<std::size_t>> levels;
    for (const auto [command, follows_barrier] : hal::place_barriers(commands)) {
      if (follows_barrier) levels.emplace_back();
      levels.back().push_back(command);
    }
    return levels;
  }

  hal::Buffer arena_{kCells * hal::kBufferGrain};
  hal::Program program_;
};

TEST_F(Barriers, TwoChainsRunSideBySide) {
  EXPECT_THAT(levels_of({launch(0, 0, 1), launch(1, 1, 2), launch(0, 0, 3), launch(3, 3, 4),
                         launch(2, 4, 5)}),
              ElementsAre(ElementsAre(0, 2), ElementsAre(1, 3), ElementsAre(4)));
}

TEST_F(Barriers, MemoryIsReusedOnlyAfterItsReadersAndWriters) {
  EXPECT_EQ(levels_of({launch(0, 0, 1), launch(2, 2, 0)}).size(), 2);
  EXPECT_EQ(levels_of({launch(0, 0, 1), launch(2, 2, 1)}).size(), 2);
  const hal::Copy overwrite{&arena_, 5 * hal::kBufferGrain, &arena_, 4, 4};
  EXPECT_EQ(levels_of({launch(0, 0, 1), overwrite}).size(), 2);
  EXPECT_EQ(levels_of({launch(2, 2, 1), overwrite}).size(), 1);
}

TEST_F(Barriers, ABindingWithNoExtentReachesItsBuffersEnd) {
  hal::Launch unbounded = launch(0, 0, 1);
  unbounded.extents = {};
  EXPECT_EQ(levels_of({unbounded, launch(9, 9, 10)}).size(), 2);
}

TEST_F(Barriers, AnyOrderBetweenThemGivesTheSameValues) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  std::vector<hal::Command> commands;
  while (commands.size() < 2000)
    commands.emplace_back(launch(random() % kCells, random() % kCells, random() % kCells));
  using Cells = std::array<std::uint64_t, kCells>;
  const auto run = [&](std::size_t index, Cells& cells, std::vector<std::uint64_t>& results) {
    const hal::Offsets& at = std::get<hal::Launch>(commands[index]).offsets;
    const auto cell = [&](std::size_t slot) -> auto& {
      return cells[at[slot] / hal::kBufferGrain];
    };
    results[index] = cell(2) = (cell(0) * 31) + (cell(1) * 17) + index;
  };
  Cells cells{};
  std::vector<std::uint64_t> expected(commands.size());
  for (std::size_t index = 0; index < commands.size(); ++index) run(index, cells, expected);
  cells = {};
  std::vector<std::uint64_t> results(commands.size());
  const auto levels = levels_of(commands);
  for (const auto& level : levels) {
    for (const std::size_t index : level | std::views::reverse) run(index, cells, results);
  }
  EXPECT_EQ(results, expected);
  EXPECT_LT(levels.size(), commands.size() / 2);
}

TEST(ShaderText, ABindingIsReadOnlyUnlessAnyDeclarationMayWriteIt) {
  const auto written = [](const char* text) {
    return (~hal::read_only_slots(hal::GlslSource::own("test", text))).to_ulong();
  };
  EXPECT_EQ(written("READS(0, uint, a); // WRITES(0, uint, a);\nUPDATES(2, uint, b);"), 0b100);
  EXPECT_EQ(written("#if A\nREADS(1, uint, a);\n#else\nWRITES(1, uint, a);\n#endif"), 0b10);
  EXPECT_EQ(written("WRITES(SLOT, uint, a);"), 0xff);
  EXPECT_EQ(written("WRITES(1 + 1, uint, a);"), 0xff);
  EXPECT_EQ(written("layout(binding = 3) buffer Own { uint a[]; };"), 0xff);
}

TEST(ShaderText, AWorkgroupWhoseThreadsWorkTogetherIsNeverCut) {
  hal::GlslSource source = hal::GlslSource::own("test", "void main() { barrier(); }");
  source.constants = {{"THREADS", 256}};
  EXPECT_EQ(hal::narrowed(source, 256).parts, 1);
  EXPECT_THAT([&] { hal::narrowed(source, 128); }, throws<InternalError>("has 256 threads"));
}

}  // namespace
}  // namespace sporkle::testing
