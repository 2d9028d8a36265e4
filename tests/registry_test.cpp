// Choosing and naming devices, on stand-in backends.
#include "schedule/registry.hpp"

#include <gtest/gtest.h>

#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

class Registry : public ::testing::Test {
 protected:
  using Kinds = std::vector<DeviceKind>;

  hal::Backend backend(const std::string& name, const Kinds& kinds) {
    const auto discover = [=, this](const hal::Options& /*options*/) {
      loaded_.push_back(name);
      if (kinds.empty()) throw DeviceError("no driver");
      std::vector<hal::Adapter> adapters(kinds.size());
      for (std::size_t i = 0; i < kinds.size(); ++i) {
        adapters[i].info.kind = kinds[i];
        adapters[i].info.name = to_string(kinds[i]);
        adapters[i].card = card_;
        if (kinds[i] == too_old_) adapters[i].info.unusable_reason = "it is too old";
      }
      return adapters;
    };
    return {name, discover, "install one"};
  }

  schedule::Registry machine(const Kinds& vulkan, const Kinds& opengl) {
    return {
        {backend("cpu", {DeviceKind::cpu}), backend("vulkan", vulkan), backend("opengl", opengl)},
        {.local_rank = local_rank_}};
  }

  std::optional<DeviceKind> too_old_;
  std::optional<int> local_rank_;
  std::string card_;
  std::vector<std::string> loaded_;
};

using enum DeviceKind;
using ::testing::ElementsAre;

std::vector<std::string> gpus_of(schedule::Registry&& registry) {
  std::vector<std::string> ids;
  for (const hal::Adapter* const gpu : std::move(registry).gpus()) ids.push_back(gpu->info.id);
  return ids;
}

TEST_F(Registry, OffersAutoTheRealGpusOfOneApiWithTheBestFirst) {
  EXPECT_THAT(gpus_of(machine({software, integrated_gpu, discrete_gpu}, {gpu})),
              ElementsAre("vulkan:2", "vulkan:1"));
  EXPECT_THAT(gpus_of(machine({software}, {software, gpu})), ElementsAre("opengl:1"));
  too_old_ = discrete_gpu;
  EXPECT_THAT(gpus_of(machine({discrete_gpu, integrated_gpu}, {})), ElementsAre("vulkan:1"));
}

TEST_F(Registry, CountsACardOnceAndAModelOnce) {
  EXPECT_THAT(gpus_of(machine({discrete_gpu, discrete_gpu}, {})), ElementsAre("vulkan:0"));
  card_ = "one card under two drivers";
  EXPECT_THAT(gpus_of(machine({discrete_gpu, gpu}, {})), ElementsAre("vulkan:0"));
}

TEST_F(Registry, NeverOffersAutoASoftwareRasteriser) {
  EXPECT_THAT(gpus_of(machine({software}, {software})), ElementsAre());
  EXPECT_THAT(gpus_of(machine({}, {})), ElementsAre());
  EXPECT_EQ(machine({software}, {}).find("vulkan").info.id, "vulkan:0");
}

TEST_F(Registry, GivesLocalRanksTheGpusOfTheBestKindInTurn) {
  const Kinds node{integrated_gpu, discrete_gpu, software, discrete_gpu};
  for (const auto& [rank, id] : {std::pair(0, "vulkan:1"), {1, "vulkan:3"}, {2, "vulkan:1"}}) {
    local_rank_ = rank;
    EXPECT_EQ(machine(node, {}).find("vulkan").info.id, id);
    EXPECT_THAT(gpus_of(machine(node, {})), ElementsAre(id));
    EXPECT_EQ(machine(node, {}).find("vulkan:0").info.id, "vulkan:0");
  }
}

TEST_F(Registry, LoadsOnlyTheDriversThatItNeeds) {
  schedule::Registry registry = machine({discrete_gpu}, {gpu});
  EXPECT_TRUE(loaded_.empty());
  registry.gpus();
  registry.find("vulkan:0");
  EXPECT_THAT(loaded_, ElementsAre("vulkan"));
}

TEST_F(Registry, NeverReplacesADeviceThatWasAskedForByName) {
  too_old_ = integrated_gpu;
  schedule::Registry registry = machine({discrete_gpu, integrated_gpu}, {});
  EXPECT_THAT([&] { registry.find("vulkan:7"); },
              throws("'vulkan:7' is not available: no device has that number. This machine has:\n"
                     "  cpu       cpu\n  vulkan:0  discrete_gpu"));
  EXPECT_THAT([&] { registry.find("vulkan:1"); }, throws("it is too old"));
  EXPECT_THAT([&] { registry.find("vulkan:-1"); }, throws("no device has that number"));
  EXPECT_THAT([&] { registry.find("opengl"); }, throws("no driver; install one"));
  EXPECT_THAT([&] { registry.find("cuda"); }, throws("no backend has that name"));
}

TEST(Baseline, ADeviceBelowItIsListedWithTheReason) {
  DeviceInfo info;
  hal::gpu_capabilities({4, 64, 65535, 16384, 1U << 27U}, {}, info);
  EXPECT_EQ(info.unusable_reason, "it offers 64 threads per workgroup, and Sporkle needs 128");
}

}  // namespace
}  // namespace sporkle::testing
