#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "core/elements.hpp"
#include "core/lru_cache.hpp"
#include "core/shape.hpp"
#include "core/thread_pool.hpp"
#include "os/cgroup.hpp"
#include "support/arrays.hpp"
#include "support/temporary_folder.hpp"

namespace sporkle::testing {
namespace {

using ::testing::ElementsAre;

TEST(Shape, IsCheckedBeforeItCanOverflow) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({3, 0, 2}), 0);
  EXPECT_EQ(element_count({1 << 24, 1 << 24}), kMaxElements);
  EXPECT_THAT([] { element_count({2, -1}); }, throws("negative extent; got [2, -1]"));
  EXPECT_THAT([] { element_count({1LL << 32, 1LL << 32}); }, throws("at most 2^48 elements"));
  EXPECT_THAT([] { element_count({0, 1LL << 40, 1LL << 40}); }, throws("at most 2^48 elements"));
  EXPECT_THAT([] { element_count(Shape(33, 1)); }, throws("at most 32 axes; got 33"));
}

TEST(Array, RefusesMoreThanTheMachineHas) {
  EXPECT_THAT([] { Array({1LL << 46}); }, throws<OutOfMemoryError>("cannot allocate 256 TiB"));
}

TEST(Array, ChecksWhatItIsToldAboutItsValues) {
  const std::vector<float> five(5);
  EXPECT_THAT([&] { ArrayView(five, {2, 3}); }, throws("needs 6 values; got 5"));
  EXPECT_THAT([] { ArrayView(nullptr, DType::float32, {1}); }, throws("null pointer"));
  const Array array({2});
  EXPECT_THAT([&] { return array.values<double>().size(); }, throws("holds float32"));
  EXPECT_THAT([&] { Array(array, DType::int32); }, throws("float32 to int32"));
}

TEST(Elements, CopiesAnyPartOfAStridedView) {
  const std::vector<std::int16_t> values{0, 1, 2, 3, 4, 5};
  const ArrayView transposed_and_reversed(&values[2], DType::int16, {3, 2}, {-1, 3});
  EXPECT_THAT(floats(transposed_and_reversed), ElementsAre(2, 5, 1, 4, 0, 3));

  std::vector<float> part(3);
  copy_elements(transposed_and_reversed, 1, 3, part.data(), DType::float32);
  EXPECT_THAT(part, ElementsAre(5, 1, 4));
}

TEST(Activation, ReadsWhatItWrites) {
  for (const char* text : {"none", "relu6", "leaky:0.25", "hardswish"}) {
    EXPECT_EQ(to_string(parse_activation(text)), text);
  }
  EXPECT_EQ(parse_activation("leaky").slope, 0.01F);
  EXPECT_THAT([] { parse_activation("swish"); }, throws("one of none, relu, relu6"));
  EXPECT_THAT([] { parse_activation("relu:2"); }, throws("only the activation leaky"));
  EXPECT_THAT([] { parse_activation("leaky:nan"); }, throws("finite number"));
  EXPECT_THAT([] { parse_activation("leaky:0,1"); }, throws("got 'leaky:0,1'"));
}

TEST(LruCache, DropsTheLeastRecentlyUsed) {
  LruCache<int, int> cache(2);
  cache.insert(1, 10);
  cache.insert(2, 20);
  EXPECT_EQ(cache.find_or_make(1, [] { return -1; }), 10);
  cache.insert(3, 30);
  EXPECT_EQ(cache.find(2), nullptr);
  EXPECT_NE(cache.find(1), nullptr);
}

TEST(ThreadPool, RunsEachTaskOnceAndNeverSharesAThreadNumber) {
  ThreadPool pool(5);
  std::vector<std::atomic<int>> busy(5);
  std::atomic<int> clashes = 0;
  for (std::size_t round = 0; round < 2000; ++round) {
    std::vector<int> runs(round % 23);
    pool.run(std::ssize(runs), [&](std::int64_t task, int thread) {
      clashes += busy.at(static_cast<std::size_t>(thread))++;
      ++runs.at(static_cast<std::size_t>(task));
      --busy.at(static_cast<std::size_t>(thread));
    });
    ASSERT_THAT(runs, ::testing::Each(1));
  }
  EXPECT_EQ(clashes, 0);
}

TEST(ThreadPool, PassesOnAnExceptionAndCarriesOn) {
  ThreadPool pool(3);
  const auto fail_once = [](std::int64_t task, int /*thread*/) {
    if (task == 77) throw std::runtime_error("task 77");
  };
  EXPECT_THAT([&] { pool.run(100, fail_once); }, throws<std::runtime_error>("task 77"));
  std::atomic<int> count = 0;
  pool.run(100, [&](std::int64_t /*task*/, int /*thread*/) { ++count; });
  EXPECT_EQ(count, 100);
}

class CpuQuota : public ::testing::Test {
 protected:
  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  TemporaryFolder folder_;
  std::filesystem::path root_ = folder_.path();
};

TEST_F(CpuQuota, IsTheTightestOfAGroupAndItsAncestors) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(os::cgroup_cpu_limit(root_), std::nullopt);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(os::cgroup_cpu_limit(root_), 3);
}

TEST_F(CpuQuota, IsNoMoreThanACpuset) {
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/cpuset.cpus.effective", "0-3,8,10-11\n");
  EXPECT_EQ(os::cgroup_cpu_limit(root_), 7);
}

TEST_F(CpuQuota, IsFoundInVersion1WhereAContainerSeesOnlyItsOwnGroup) {
  write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(os::cgroup_cpu_limit(root_), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(os::cgroup_cpu_limit(root_), 1);
}

using MemoryQuota = CpuQuota;

TEST_F(MemoryQuota, IsTheTightestOfAGroupAndItsAncestors) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/container/memory.max", "max\n");
  EXPECT_EQ(os::cgroup_memory_limit(root_), std::nullopt);
  write("sys/fs/cgroup/pod/memory.max", "8589934592\n");
  write("sys/fs/cgroup/memory.max", "17179869184\n");
  EXPECT_EQ(os::cgroup_memory_limit(root_), 8589934592U);
}

TEST_F(MemoryQuota, IsFoundInVersion1) {
  write("proc/self/cgroup", "4:cpu:/docker/a\n3:memory:/docker/a\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(os::cgroup_memory_limit(root_), 1048576U);
}

TEST(BFloat16, RoundsToEvenAndKeepsNaN) {
  const std::vector<float> given{1 + 0x1p-8F, 1 + 0x3p-8F, -0x1.0101p0F, 3.4e38F, NAN};
  const Array narrow(ArrayView(given, {5}), DType::bfloat16);
  Array wide(narrow, DType::float32);
  EXPECT_EQ(size_of(narrow.dtype()), 2);
  EXPECT_THAT(wide.values<float>(),
              ::testing::ElementsAre(1, 1 + 0x1p-6F, -1 - 0x1p-7F, INFINITY, ::testing::IsNan()));
}

}  // namespace
}  // namespace sporkle::testing
