#include "device/disk_cache.hpp"

#include <fstream>
#include <thread>

#include "support/arrays.hpp"
#include "support/temporary_folder.hpp"

namespace sporkle::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum hal::DiskCache::Section;

class DiskCache : public ::testing::Test {
 protected:
  hal::DiskCache open(std::uint64_t section_bytes = kMiB) {
    return {folder_, [this](std::string_view text) { warnings_.emplace_back(text); },
            section_bytes};
  }

  [[nodiscard]] fs::path file_of(std::string_view key) const {
    return folder_ / "spirv" / hal::digest(key);
  }

  TemporaryFolder root_;
  fs::path folder_ = root_.path() / "cache";
  std::vector<std::string> warnings_;
};

TEST_F(DiskCache, KeepsAnyBytesByKeyAndSection) {
  const std::string value("a\0\xFF", 3);
  open().store(spirv, "key", value);
  EXPECT_EQ(open().load(spirv, "key"), value);
  EXPECT_EQ(open().load(spirv, "other"), std::nullopt);
  EXPECT_EQ(open().load(tuning, "key"), std::nullopt);
  EXPECT_THAT(warnings_, ElementsAre());
}

TEST_F(DiskCache, TakesDamageOfAnyByteAsAMiss) {
  hal::DiskCache cache = open();
  cache.store(spirv, "key", "value");
  for (std::uintmax_t at = 0, size = fs::file_size(file_of("key")); at < size; ++at) {
    std::fstream(file_of("key"), std::ios::in | std::ios::out)
        .seekp(static_cast<std::streamoff>(at))
        .put('#');
    EXPECT_EQ(cache.load(spirv, "key"), std::nullopt) << at;
    cache.store(spirv, "key", "value");
    fs::resize_file(file_of("key"), at);
    EXPECT_EQ(cache.load(spirv, "key"), std::nullopt) << at;
    cache.store(spirv, "key", "value");
  }
  fs::copy_file(file_of("key"), file_of("another driver's key"));
  EXPECT_EQ(cache.load(spirv, "another driver's key"), std::nullopt);
  EXPECT_EQ(cache.load(spirv, "key"), "value");
}

TEST_F(DiskCache, NeverShowsHalfAnEntryWhileEightWrite) {
  open().store(spirv, "key", std::string(50'000, 'a'));
  std::atomic<int> faults = 0;
  std::vector<std::jthread> writers;
  for (char letter = 'a'; letter < 'a' + 8; ++letter) {
    writers.emplace_back([&, letter] {
      hal::DiskCache cache = open(64 * kMiB);
      for (int round = 0; round < 40; ++round) {
        cache.store(spirv, "key", std::string(50'000, letter));
        const std::string value = cache.load(spirv, "key").value_or("?");
        if (value != std::string(50'000, value.front())) ++faults;
      }
    });
  }
  writers.clear();
  EXPECT_EQ(faults, 0);
}

TEST_F(DiskCache, StaysWithinItsBoundAndSparesOtherSections) {
  hal::DiskCache cache = open(20'000);
  cache.store(tuning, "result", "kept");
  for (int i = 0; i < 200; ++i) {
    cache.store(spirv, std::to_string(i), std::string(1000, 'x'));
    ASSERT_LE(cache.info().sections.front().bytes, 20'000);
  }
  EXPECT_GT(cache.info().sections.front().entries, 10);
  EXPECT_EQ(cache.load(spirv, "0"), std::nullopt);
  EXPECT_EQ(cache.load(tuning, "result"), "kept");
}

TEST_F(DiskCache, NeverDropsATuningResult) {
  hal::DiskCache cache = open(20'000);
  for (int i = 0; i < 50; ++i) cache.store(tuning, std::to_string(i), std::string(1000, 'x'));
  EXPECT_EQ(cache.entries(tuning).size(), 50U);
}

TEST_F(DiskCache, WarnsOnceIfItCannotWrite) {
  std::ofstream(folder_) << "a file in the way";
  hal::DiskCache cache = open();
  EXPECT_FALSE(cache.store(spirv, "a", "1"));
  EXPECT_FALSE(cache.store(tuning, "b", "2"));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("cannot be used")));
}

TEST_F(DiskCache, TakesNoCodeFromAFolderThatOthersCanWrite) {
  open().store(spirv, "key", "value");
  fs::permissions(folder_ / "spirv", fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(open().load(spirv, "key"), std::nullopt);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("other users can write")));
}

TEST_F(DiskCache, TakesNoCodeFromAnEntryThatOthersCanWrite) {
  const mode_t before = umask(0);
  hal::DiskCache cache = open();
  for (const auto section : {spirv, tuning}) cache.store(section, "key", "value");
  umask(before);
  EXPECT_EQ(cache.load(spirv, "key"), "value");

  for (const char* section : {"spirv", "tuning"})
    fs::permissions(folder_ / section / hal::digest("key"), fs::perms::group_write,
                    fs::perm_options::add);
  EXPECT_EQ(cache.load(spirv, "key"), std::nullopt);
  EXPECT_EQ(cache.load(tuning, "key"), "value");
  cache.store(spirv, "key", "again");
  EXPECT_EQ(cache.load(spirv, "key"), "again");
}

TEST_F(DiskCache, ClearsOnlyItsOwnFiles) {
  hal::DiskCache cache = open();
  cache.store(spirv, "key", "value");
  std::ofstream(folder_ / "spirv" / "notes.txt") << "mine";
  cache.clear();
  EXPECT_EQ(cache.load(spirv, "key"), std::nullopt);
  EXPECT_TRUE(fs::exists(folder_ / "spirv" / "notes.txt"));
}

}  // namespace
}  // namespace sporkle::testing
