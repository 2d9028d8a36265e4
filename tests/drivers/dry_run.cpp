#include "dry_run.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>

#include "core/error.hpp"

namespace sporkle::testing {
namespace {

// The system gives such memory only where it is touched.
class ZeroedBuffer final : public hal::Buffer {
 public:
  explicit ZeroedBuffer(std::size_t bytes) : Buffer(bytes, std::calloc(bytes, 1)) {}
  ~ZeroedBuffer() override { std::free(mapping()); }
};

struct DryProgram final : hal::Program {
  Compiled kernel;
  /// It is kept, since AMD's shim never has the memory back that RADV frees with its last shader.
  std::unique_ptr<hal::Program> real;
};

struct DryRecording final : hal::Recording {
  [[nodiscard]] hal::Interval interval() const override { return {}; }
};

class DryDevice final : public hal::Device {
 public:
  DryDevice(hal::Adapter real, std::shared_ptr<hal::DiskCache> cache, Logbook& logbook)
      : real_(std::move(real)), cache_(std::move(cache)), logbook_(logbook) {}

  std::unique_ptr<hal::Buffer> allocate(std::size_t bytes, hal::Memory /*memory*/) override {
    return std::make_unique<ZeroedBuffer>(bytes);
  }

  std::unique_ptr<hal::Program> compile(const hal::Source& source) override {
    const std::scoped_lock lock(mutex_);  // The clock is the whole process's.
    const auto& glsl = std::get<hal::GlslSource>(source);
    const bool is_new = !real_.has_compiled(glsl);
    const std::clock_t start = std::clock();
    auto program = std::make_unique<DryProgram>();
    program->real = driver_->compile(source);
    program->statistics = program->real->statistics;
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    if (!program->statistics || program->statistics->instructions == 0)
      fail("{} reports no spills or instructions for {}", real_.info.name, glsl.shader->name);

    constexpr auto kSection = hal::DiskCache::Section::checks;
    const std::string digest = hal::digest(glsl.text(""));
    const std::string key = real_.info.name + real_.info.driver + digest;
    if (is_new) cache_->store(kSection, key, std::to_string(seconds));
    const std::optional<std::string> first = cache_->load(kSection, key);
    program->kernel = {.source = glsl,
                       .digest = digest,
                       .statistics = *program->statistics,
                       .seconds = first ? std::stod(*first) : seconds};
    logbook_.add(program->kernel);
    program->kernel.was_launched = true;
    return program;
  }

  std::unique_ptr<hal::Recording> record(hal::Queue /*queue*/,
                                         std::span<const hal::Command> commands,
                                         hal::Timing /*timing*/) override {
    for (const hal::Command& command : commands) {
      if (const auto* const launch = std::get_if<hal::Launch>(&command))
        logbook_.add(kernel_of(*launch->program));
    }
    return std::make_unique<DryRecording>();
  }

  hal::Fence submit(hal::Recording& /*recording*/, hal::Dependency /*after*/) override {
    return ++submitted_;
  }
  hal::Fence completed(hal::Queue /*queue*/) override { return submitted_; }
  void wait(hal::Queue /*queue*/, hal::Fence /*fence*/,
            std::chrono::nanoseconds /*timeout*/) override {}

 private:
  hal::Adapter real_;
  std::unique_ptr<hal::Device> driver_ = real_.open();
  std::shared_ptr<hal::DiskCache> cache_;
  Logbook& logbook_;
  std::mutex mutex_;
  std::atomic<hal::Fence> submitted_ = 0;
};

}  // namespace

void Logbook::add(const Compiled& kernel) {
  const std::scoped_lock lock(mutex_);
  const auto known = std::ranges::find(kernels_, kernel.digest, &Compiled::digest);
  if (known == kernels_.end()) {
    kernels_.push_back(kernel);
  } else {
    known->was_launched |= kernel.was_launched;
  }
}

std::vector<Compiled> Logbook::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(kernels_, {});
}

const Compiled& kernel_of(const hal::Program& program) {
  return static_cast<const DryProgram&>(program).kernel;
}

hal::Adapter dry_run(hal::Adapter real, const std::shared_ptr<hal::DiskCache>& cache,
                     Logbook& logbook) {
  hal::Adapter adapter = real;
  adapter.capabilities.only_compiles = true;
  adapter.open = [real = std::move(real), cache, &logbook] {
    return std::make_unique<DryDevice>(real, cache, logbook);
  };
  return adapter;
}

}  // namespace sporkle::testing
