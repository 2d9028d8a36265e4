#include "support/guards.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>

#include "core/shape.hpp"
#include "support/arrays.hpp"

namespace sporkle::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::size_t kGuardBytes = 16384;
constexpr std::uint8_t kNanByte = 0xff;

class PageGuardedBuffer final : public hal::Buffer {
 public:
  PageGuardedBuffer(std::size_t bytes, bool touches_the_end)
      : Buffer(bytes),
        usable_(round_up(bytes, page_)),
        pages_(static_cast<std::byte*>(
            mmap(nullptr, usable_ + (2 * page_), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    EXPECT_EQ(mprotect(pages_ + page_, usable_, PROT_READ | PROT_WRITE), 0);
    set_mapping(pages_ + page_ + (touches_the_end ? usable_ - bytes : 0));
  }
  ~PageGuardedBuffer() override { munmap(pages_, usable_ + (2 * page_)); }

 private:
  std::size_t page_ = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t usable_;
  std::byte* pages_;
};

Bytes bytes_of(hal::Runtime& runtime, const hal::Buffer& buffer, std::size_t count) {
  Bytes bytes(count);
  runtime.read(buffer, bytes.data(), count);
  return bytes;
}

void put(hal::Runtime& runtime, const hal::Buffer& buffer, const Bytes& bytes) {
  runtime.write(buffer, {bytes, {std::ssize(bytes)}}, DType::uint8);
}

::testing::AssertionResult run_guarded(tuning::Trial& trial, plan::Plan& plan, bool at_the_end) {
  hal::Runtime& runtime = trial.runtime();
  const std::size_t guard = runtime.capabilities().is_host ? 0 : kGuardBytes;
  const auto operands = trial.operation().operands();
  std::vector<std::shared_ptr<const hal::Buffer>> owned(operands.size());
  std::vector<Bytes> before(operands.size());
  plan::Operands buffers(operands.size());
  trial.poison_output();
  for (plan::Slot slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot]) continue;
    const std::size_t bytes = byte_count(operands[slot]->shape, operands[slot]->dtype);
    before[slot] = bytes_of(runtime, *trial.operands()[slot], bytes);
    before[slot].resize(bytes + guard, kNanByte);
    if (guard == 0) {
      owned[slot] = std::make_shared<PageGuardedBuffer>(bytes, at_the_end);
    } else {
      owned[slot] = runtime.allocate(bytes + guard, "a guarded operand");
    }
    put(runtime, *(buffers[slot] = owned[slot].get()), before[slot]);
  }
  plan.submit(buffers);
  for (plan::Slot slot = 0; slot < operands.size(); ++slot) {
    if (!operands[slot]) continue;
    Bytes after = bytes_of(runtime, *buffers[slot], before[slot].size());
    if (operands[slot]->role == plan::Operand::Role::output) {
      const auto end = after.end() - static_cast<std::ptrdiff_t>(guard);
      put(runtime, *trial.operands()[slot], {after.begin(), end});
      std::fill(after.begin(), end, kNanByte);
    }
    if (after != before[slot])
      return ::testing::AssertionFailure() << "a stray write to " << operands[slot]->name;
  }
  return passes(trial.check());
}

}  // namespace

tuning::Trial::Fill operands_of(Values values, std::uint64_t seed) {
  return [=](const plan::Operand& operand, plan::Slot slot) {
    Array array = random_array(operand.shape, (seed << 5U) + slot);
    const std::span<float> numbers = array.values<float>();
    const float first = numbers.front();
    for (float& number : numbers) {
      if (values != Values::centred) number = std::abs(values == Values::flat ? first : number);
      number *= operand.deviation;
    }
    return Array(array, operand.dtype);
  };
}

std::vector<std::uint8_t> output_bytes(const tuning::Trial& trial) {
  for (plan::Slot slot = 0; const auto& operand : trial.operation().operands()) {
    if (operand && operand->role == plan::Operand::Role::output)
      return bytes_of(trial.runtime(), *trial.operands()[slot],
                      byte_count(operand->shape, operand->dtype));
    ++slot;
  }
  return {};
}

::testing::AssertionResult is_right_between_guards(tuning::Trial& trial,
                                                   const plan::Candidate& candidate,
                                                   plan::Sizes sizes) {
  const std::unique_ptr<plan::Plan> plan = trial.plan(candidate, sizes);
  ::testing::AssertionResult result = run_guarded(trial, *plan, true);
  if (result && trial.runtime().capabilities().is_host) result = run_guarded(trial, *plan, false);
  const Choice choice = candidate.describe();
  return result << "; " << choice.algorithm << " " << choice.configuration;
}

::testing::AssertionResult is_right_with_either_sizes(tuning::Trial& trial,
                                                      const plan::Candidate& candidate) {
  const ::testing::AssertionResult result =
      is_right_between_guards(trial, candidate, plan::Sizes::parameters);
  if (!result || trial.runtime().capabilities().is_host) return result;
  const Bytes size_free = output_bytes(trial);
  trial.poison_output();
  trial.plan(candidate, plan::Sizes::constants)->submit(trial.operands());
  if (output_bytes(trial) == size_free) return result;
  return ::testing::AssertionFailure() << "specialising changes the bits" << result.message();
}

}  // namespace sporkle::testing
