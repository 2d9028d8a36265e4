// The balancer against devices of set speeds, in simulated time.
#include "schedule/balancer.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <deque>

namespace sporkle::testing {
namespace {

struct Lane {
  double period;
  double guess = period;
  bool is_host = false;
};

struct Outcome {
  std::vector<int> batches;
  double seconds = 0;
};

// A slot is held until its batch and all before it have finished.
Outcome simulate(const std::vector<Lane>& lanes, int batches, double fill_seconds = 0) {
  struct Batch {
    std::size_t lane;
    double finish;
    bool is_reported = false;
  };
  schedule::Balancer balancer;
  for (const Lane& lane : lanes) balancer.add_lane(lane.is_host, lane.guess, 1);
  Outcome outcome{std::vector<int>(lanes.size())};
  std::vector<double> busy_until(lanes.size());
  std::deque<Batch> under_way;
  double& now = outcome.seconds;

  while (batches > 0 || !under_way.empty()) {
    const auto lane = balancer.choose();
    if (batches > 0 && lane &&
        std::ranges::count(under_way, *lane, &Batch::lane) < balancer.slots_needed(*lane)) {
      now += fill_seconds;
      busy_until[*lane] = std::max(busy_until[*lane], now) + lanes[*lane].period;
      under_way.push_back({*lane, busy_until[*lane]});
      balancer.saw_submission(*lane, 1, fill_seconds);
      ++outcome.batches[*lane];
      --batches;
    } else {
      now = std::ranges::min(under_way, {}, [](const Batch& each) {
              return std::pair(each.is_reported, each.finish);
            }).finish;
    }
    for (Batch& batch : under_way) {
      if (batch.finish > now || std::exchange(batch.is_reported, true)) continue;
      balancer.saw_finish(batch.lane, 1, {{lanes[batch.lane].period, lanes[batch.lane].period}});
    }
    while (!under_way.empty() && under_way.front().is_reported) under_way.pop_front();
  }
  return outcome;
}

TEST(Balancer, SharesFollowSpeed) {
  for (const double slow : {1.0, 1.5, 3.0, 7.0}) {
    const Outcome outcome = simulate({{slow}, {1}}, 1000);
    EXPECT_NEAR(outcome.batches.front(), 1000 / (1 + slow), 15) << slow;
    EXPECT_LT(outcome.seconds, 1.03 * 1000 / (1 + (1 / slow))) << slow;
  }
  EXPECT_THAT(simulate({{1}, {2}, {4}}, 700).batches,
              ::testing::Pointwise(::testing::DoubleNear(10), {400, 200, 100}));
}

TEST(Balancer, ASlowDeviceNeverHoldsUpTheEnd) {
  for (const double slow : {2.0, 5.0, 9.0, 40.0, 1000.0}) {
    for (int batches = 1; batches < 3000; batches += 1 + (batches / 8)) {
      EXPECT_LE(simulate({{slow}, {1}}, batches).seconds, (1.02 * batches) + 1)
          << slow << ' ' << batches;
    }
  }
}

TEST(Balancer, CorrectsAGuessEitherWay) {
  EXPECT_EQ(simulate({{.period = 100, .guess = 0.5}, {1}}, 1000).batches.front(), 1);
  EXPECT_GT(simulate({{.period = 1, .guess = 10}, {1}}, 3000).batches.front(), 900);
}

TEST(Balancer, LeavesTheCpuToFillSlotsWhileTheGpuKeepsUp) {
  EXPECT_LE(simulate({{.period = 0.5, .is_host = true}, {0.9}}, 1000, 1).batches.front(), 10);
  EXPECT_LE(simulate({{.period = 2, .is_host = true}, {1}}, 1000, 0.6).batches.front(), 10);
  EXPECT_GT(simulate({{.period = 2, .is_host = true}, {1}}, 1000, 0.1).batches.front(), 250);
}

TEST(Balancer, KeepsToTwoSlotsWhereOneStageDominates) {
  schedule::Balancer balancer;
  balancer.add_lane(false, 1, 1);
  balancer.saw_submission(0, 1, 0.1);
  balancer.saw_finish(0, 1, {{1, 1.2}});
  EXPECT_EQ(balancer.slots_needed(0), 2);
}

}  // namespace
}  // namespace sporkle::testing
