#include <chrono>

#include "sporkle/interrupt.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

class Interrupts : public DeviceTest {};

TEST_P(Interrupts, AbandonACallAndLeaveItsObjectsUsable) {
  const Array input = random_array({1, 32, 40, 40}, 1);
  const Conv2d conv(device_, random_array({32, 32, 5, 5}, 2));
  const auto call_until_interrupted = [&] {
    const InterruptScope scope([] { throw std::runtime_error("stop"); });
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (std::chrono::steady_clock::now() < deadline) conv(input);
  };
  EXPECT_THAT(call_until_interrupted, throws<std::runtime_error>("stop"));
  EXPECT_TRUE(passes(conv.check(conv(input), input)));
}

SPORKLE_ON_EVERY_DEVICE(Interrupts);

}  // namespace
}  // namespace sporkle::testing
