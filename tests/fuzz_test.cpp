// A short, seeded pass of what `make fuzz` does at length.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "core/math.hpp"
#include "fuzz/parsers.hpp"
#include "io/file.hpp"
#include "sporkle/error.hpp"

namespace sporkle::testing {
namespace {

class Fuzzing : public ::testing::TestWithParam<Parser> {};

INSTANTIATE_TEST_SUITE_P(, Fuzzing, ::testing::ValuesIn(parsers().begin(), parsers().end()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Fuzzing, AParserTakesOrRefusesWhateverItIsGiven) {
  namespace fs = std::filesystem;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const std::set<fs::path> seeds(
      fs::directory_iterator(fs::path(SPORKLE_SOURCE_DIR) / GetParam().seeds), {});
  int taken = 0;
  int refused = 0;
  for (const fs::path& seed : seeds) {
    const std::string original = io::read_bytes(seed, kMiB);
    GetParam().parse(original);
    for (int trial = 0; trial < 400; ++trial) {
      const std::size_t from = random() % original.size();
      const std::string piece = original.substr(from, random() % 12);
      const std::size_t at = random() % original.size();
      const std::size_t replaced = trial % 2 == 0 ? piece.size() : random() % 6;
      try {
        GetParam().parse(std::string(original).replace(at, replaced, piece));
        ++taken;
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(std::min(taken, refused), 20 * std::ssize(seeds));
  EXPECT_LT(taken, 2000);
}

}  // namespace
}  // namespace sporkle::testing
