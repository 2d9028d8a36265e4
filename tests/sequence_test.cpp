#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using Sequences = DeviceTest;
SPORKLE_ON_EVERY_DEVICE(Sequences);

TEST_P(Sequences, ReplayInOneSubmissionOnWhatTheTensorsHoldNow) {
  const Array weights = random_array({4, 4, 3, 3}, 1);
  const Shape shape{1, 4, 8, 8};
  Tensor x = device_.tensor(filled(shape, 0));
  Tensor a = device_.tensor(filled({5, 7}, 0));
  std::vector<Tensor> outputs;
  const auto compute = [&] {
    const Conv2d conv(device_, weights, {}, {.padding = 1});
    outputs = {conv(conv(x), x), gemm(a, a, {}, {.transpose_b = true})};
  };
  const Sequence sequence(compute);
  const std::vector<Tensor> replayed = outputs;

  for (const std::uint64_t seed : {2, 3}) {
    x.write(random_array(shape, seed));
    a.write(random_array({5, 7}, seed));
    compute();
    const hal::Fence before = runtime_.timeline().last_submitted();
    sequence.run();
    EXPECT_EQ(runtime_.timeline().last_submitted(), before + 1);
    replayed.front().wait();
    EXPECT_TRUE(runtime_.timeline().has_passed(before + 1));
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      EXPECT_EQ(floats(replayed[index].read()), floats(outputs[index].read()));
    }
  }
}

class OnCpu : public ::testing::Test {
 protected:
  Device cpu_{"cpu"};
  Conv2d doubler_{cpu_, filled({1, 1, 1, 1}, 2)};
  Tensor x_ = cpu_.tensor(filled({1, 1, 1, 1}, 1));
  Tensor y_ = cpu_.empty({1, 1, 1, 1});
};

TEST_F(OnCpu, ASequenceRunsOnceAsItIsRecordedAndCanBePartOfAnother) {
  const Sequence quadruple([&] {
    doubler_.run_into(y_, x_);
    doubler_.run_into(x_, y_);
  });
  const Sequence twice([&] {
    quadruple.run();
    quadruple.run();
  });
  twice.run();
  Sequence([] {}).run();
  EXPECT_THAT(floats(x_.read()), ::testing::ElementsAre(4 * 16 * 16));
}

TEST_F(OnCpu, ASequenceRefusesWhatItCouldNotReplay) {
  const Array one = filled({1, 1, 1, 1}, 1);
  const std::function<void()> bodies[] = {[&] { static_cast<void>(x_.read()); },
                                          [&] { x_.write(one); },
                                          [&] { static_cast<void>(cpu_.tensor(one)); },
                                          [&] { doubler_.stream().run([] { return false; }, {}); },
                                          [&] { doubler_(one); },
                                          [&] { conv2d(cpu_, one, one); },
                                          [&] { doubler_.stream().push(one); },
                                          [&] { Sequence([] {}).run(); }};
  for (const std::function<void()>& body : bodies) {
    EXPECT_THAT([&] { Sequence(body).run(); }, throws("cannot be part of a sequence"));
  }
  const Device other("cpu");
  const Tensor elsewhere = other.tensor(one);
  const auto on_two = [&] {
    doubler_(x_);
    Conv2d(other, one)(elsewhere);
  };
  EXPECT_THAT([&] { Sequence(on_two).run(); }, throws("must be on one device"));
  EXPECT_THAT(floats(doubler_(one)), ::testing::ElementsAre(2));
}

}  // namespace
}  // namespace sporkle::testing
