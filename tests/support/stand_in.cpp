#include "support/stand_in.hpp"

#include "backends/cpu/backend.hpp"
#include "sporkle/error.hpp"
#include "support/wrapped_device.hpp"

namespace sporkle::testing {
namespace {

struct Idle final : hal::NativeKernel {
  void run(const Buffers& /*buffers*/, std::int64_t /*group*/,
           std::byte* /*scratch*/) const override {}
};

class Memory final : public hal::Residency {
 public:
  explicit Memory(const Faults& faults) : faults_(faults) {}

  [[nodiscard]] std::vector<Way> ways() const override { return {}; }
  Placed allocate_by(std::size_t /*way*/, std::size_t /*bytes*/) override { return {}; }
  std::optional<std::uint64_t> free_bytes() override { return faults_.free_bytes; }

 private:
  const Faults& faults_;
};

class StandInDriver final : public WrappedDevice {
 public:
  StandInDriver(std::unique_ptr<hal::Device> honest, const Faults& faults)
      : WrappedDevice(std::move(honest)), faults_(faults) {}

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    const bool lies =
        faults_.miscompiles && faults_.miscompiles(*std::get<hal::NativeSource>(source));
    return WrappedDevice::compile(lies ? std::make_shared<Idle>() : source);
  }
  hal::Fence submit(hal::Recording& recording, hal::Dependency after) override {
    require_not_lost();
    return WrappedDevice::submit(recording, after);
  }
  hal::Fence completed(hal::Queue queue) override {
    require_not_lost();
    return WrappedDevice::completed(queue);
  }
  hal::Residency* residency() override { return &memory_; }

 private:
  void require_not_lost() const {
    if (faults_.is_lost) throw DeviceError("the device was lost");
  }

  const Faults& faults_;
  Memory memory_{faults_};
};

}  // namespace

hal::Adapter stand_in_adapter(const Faults& faults) {
  hal::Adapter adapter = cpu::backend().discover({}).front();
  adapter.info.id = "cpu";
  adapter.open = [&faults, open = adapter.open] {
    return std::make_unique<StandInDriver>(open(), faults);
  };
  return adapter;
}

}  // namespace sporkle::testing
