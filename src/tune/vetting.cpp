#include "tune/vetting.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "tune/kernel_check.hpp"
#include "tune/results.hpp"

namespace sporkle::tuning {
namespace {

constexpr int kFailuresToGiveUp = 3;

template <class Visit>
void visit_steps(const plan::Recipe& recipe, const Visit& visit) {
  std::ranges::for_each(recipe.pack, visit);
  std::ranges::for_each(recipe.run, visit);
}

std::string family_of(const Kernel& kernel) {
  return fmt::format("{}\n{}\n{}", kernel.candidate.algorithm, kernel.operation.form(),
                     static_cast<int>(kernel.sizes));
}

// A size-free kernel is one for all sizes, and native code is told apart only by its configuration.
std::string job_of(const Kernel& kernel, const hal::Capabilities& device) {
  if (kernel.sizes == plan::Sizes::parameters) return {};
  return kernel.operation.key() +
         (device.code == hal::Code::native ? label(kernel.candidate.describe()) : "");
}

// Names the shaders within this process, in far less time than it takes to spell them out.
std::string shaders_of(const plan::Recipe& recipe) {
  std::string names;
  visit_steps(recipe, [&](const plan::Step& step) {
    const auto* const glsl = std::get_if<hal::GlslSource>(&step.source);
    if (glsl == nullptr) return;
    const hal::Shader& shader = *glsl->shader;
    names += fmt::format("\n{} {}", glsl->constants.hash(),
                         std::hash<std::string_view>()(glsl->owner ? shader.text : shader.name));
  });
  return names;
}

std::string key_of(const Kernel& kernel, const plan::Recipe& recipe,
                   const hal::Capabilities& device) {
  return family_of(kernel) + job_of(kernel, device) + shaders_of(recipe);
}

// Whether any kernel has whole tiles at this size, or else a larger one would cost too much.
bool is_large_enough(const plan::Operation& operation, const hal::Capabilities& device) {
  constexpr double kPlaces = 600;
  constexpr std::int64_t kOutputs = 1 << 15;
  constexpr double kMostFlops = 1e9;
  const std::size_t most_bytes = std::min(4 * kMiB, device.max_buffer_bytes / 4);
  const plan::Extents extents = operation.extents();
  const double places = std::reduce(extents.begin(), extents.end(), 1.0, std::multiplies<double>());
  return operation.flops() > kMostFlops ||
         std::ranges::any_of(operation.operands(), [&](const auto& operand) {
           if (!operand || operand->role == plan::Operand::Role::weights) return false;
           return byte_count(operand->shape, operand->dtype) > most_bytes ||
                  (operand->role == plan::Operand::Role::output && places >= kPlaces &&
                   element_count(operand->shape) >= kOutputs);
         });
}

// The size in hand may fill only a corner of one tile, or be vast. So a size-free kernel is checked
// at the least size that has whole tiles, with odd extents that leave partial ones too.
KernelCheck check_of(const Kernel& kernel, plan::Recipe recipe, const hal::Capabilities& device) {
  constexpr double kOdd = 1.37;
  constexpr int kMostDoublings = 24;
  for (int doublings = -kMostDoublings;
       kernel.sizes == plan::Sizes::parameters && doublings <= kMostDoublings; ++doublings) {
    const auto other = kernel.operation.scaled(kOdd * std::exp2(doublings));
    if (!is_large_enough(*other, device)) continue;
    const auto fitted =
        other->has_form_of(kernel.operation) ? other->fit(kernel.candidate, device) : std::nullopt;
    if (!fitted) break;
    plan::Recipe own = other->recipe(*fitted, device, kernel.sizes);
    if (shaders_of(own) != shaders_of(recipe)) break;
    return {*other, std::move(own)};
  }
  return {kernel.operation, std::move(recipe)};
}

// Drivers that run out of their own memory may spill other buffers, and not fail.
bool has_room(hal::Runtime& runtime, std::size_t bytes) {
  hal::Residency* const residency = runtime.residency();
  const auto free = residency != nullptr ? residency->free_bytes() : std::nullopt;
  const std::uint64_t whole = runtime.info().memory_bytes;
  return (!free || bytes <= *free / 2) && (whole == 0 || bytes <= whole / 4);
}

}  // namespace

/// All that examining a kernel takes. It may outlive the kernel's operation.
class Vetting::Case {
 public:
  Case(const Kernel& kernel, plan::Recipe recipe, const hal::Capabilities& device)
      : key(key_of(kernel, recipe, device)),
        family(family_of(kernel)),
        job(job_of(kernel, device)),
        title(fmt::format("{}: {}{}", kernel.operation.name(),
                          kernel.sizes == plan::Sizes::parameters ? "the size-free form of " : "",
                          label(kernel.candidate.describe()))),
        may_lack_room(kernel.sizes == plan::Sizes::constants && device.code != hal::Code::native),
        check(check_of(kernel, std::move(recipe), device)) {}

  std::string key;
  std::string family;
  std::string job;
  std::string title;
  bool may_lack_room;  ///< It has a size-free form, which a smaller check can judge.
  KernelCheck check;
};

bool Vetting::checks_nothing() const {
  const hal::Capabilities& device = bench_.runtime.capabilities();
  return device.is_host || device.only_compiles;
}

std::optional<std::string> Vetting::known_fault(const std::string& key, const std::string& family) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = verdicts_.find(key); found != verdicts_.end() && found->second.fault)
    return found->second.fault;
  if (const auto found = failures_.find(family);
      found != failures_.end() && found->second >= kFailuresToGiveUp)
    return "several of its kernels gave a wrong result, or did not compile";
  return std::nullopt;
}

bool Vetting::has_set_aside(const Kernel& kernel) {
  if (!has_faults_) return false;
  const hal::Capabilities& device = bench_.runtime.capabilities();
  const plan::Recipe recipe = kernel.operation.recipe(kernel.candidate, device, kernel.sizes);
  return !known_fault(key_of(kernel, recipe, device), family_of(kernel)).value_or("").empty();
}

std::string Vetting::fault(const Kernel& kernel) {
  if (checks_nothing()) return {};
  const hal::Capabilities& device = bench_.runtime.capabilities();
  plan::Recipe recipe = kernel.operation.recipe(kernel.candidate, device, kernel.sizes);
  if (const auto known = known_fault(key_of(kernel, recipe, device), family_of(kernel)))
    return *known;

  const Case trial(kernel, std::move(recipe), device);
  if (const auto found = judge(trial)) return *found;
  const std::string size_free =
      fault({kernel.operation, kernel.candidate, plan::Sizes::parameters});
  record(trial, size_free);
  return size_free;
}

std::function<bool()> Vetting::put_off(const Kernel& kernel) {
  if (checks_nothing()) return nullptr;
  const hal::Capabilities& device = bench_.runtime.capabilities();
  plan::Recipe recipe = kernel.operation.recipe(kernel.candidate, device, kernel.sizes);
  if (known_fault(key_of(kernel, recipe, device), family_of(kernel)) == "") return nullptr;
  return [this, trial = std::make_shared<const Case>(kernel, std::move(recipe), device)] {
    const std::optional<std::string> fault = judge(*trial);
    if (!fault) record(*trial, "there was no room to check it");
    return fault == "";
  };
}

void Vetting::record(const Case& trial, const std::string& fault) {
  const std::scoped_lock lock(mutex_);
  verdicts_[trial.key].fault = fault;
  if (!fault.empty()) has_faults_ = true;
}

std::optional<std::string> Vetting::judge(const Case& trial) {
  std::unique_lock finding(mutex_);
  Verdict& verdict = verdicts_[trial.key];
  finding.unlock();
  const std::scoped_lock lock(verdict.mutex);
  if (auto known = known_fault(trial.key, trial.family)) return known;

  std::optional<std::string> fault = examine(trial);
  if (!fault) return fault;
  record(trial, *fault);
  if (fault->empty()) return fault;
  finding.lock();
  ++failures_[trial.family];
  finding.unlock();
  bench_.warn(
      fmt::format("{} is set aside on {}: {}", trial.title, bench_.runtime.info().id, *fault));
  return fault;
}

// Only a pass is kept on disk, so that one bad moment does not cost a kernel for good.
std::optional<std::string> Vetting::examine(const Case& trial) {
  hal::Runtime& runtime = bench_.runtime;
  std::string sources;
  visit_steps(trial.check.recipe(), [&](const plan::Step& step) {
    if (const auto* const glsl = std::get_if<hal::GlslSource>(&step.source))
      sources += glsl->text("");
  });
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", SPORKLE_VERSION, bench_.device_key(),
                  runtime.info().features, trial.family, trial.job, hal::digest(sources));
  if (bench_.cache->load(hal::DiskCache::Section::checks, key)) return "";

  // Any other failure is the device's, and says nothing of the kernel.
  try {
    visit_steps(trial.check.recipe(),
                [&](const plan::Step& step) { runtime.compile(step.source); });
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError& error) {
    if (runtime.loss()) throw;
    return error.what();
  }
  if (trial.may_lack_room && !has_room(runtime, trial.check.bytes())) return std::nullopt;
  try {
    if (!trial.check.passes(bench_, device_turn_)) return "it gave a wrong result on test data";
  } catch (const OutOfMemoryError&) {
    if (!trial.may_lack_room) throw;
    return std::nullopt;
  }
  bench_.cache->store(hal::DiskCache::Section::checks, key, "passed");
  return "";
}

}  // namespace sporkle::tuning
