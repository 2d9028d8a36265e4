#include "tune/vetting.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <memory>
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

bool is_affordable(const plan::Operation& specimen, const hal::Capabilities& device) {
  constexpr double kMostFlops = 3e9;
  const std::size_t most_bytes = std::min(32 * kMiB, device.max_buffer_bytes);
  return specimen.flops() <= kMostFlops &&
         std::ranges::none_of(specimen.operands(), [&](const auto& operand) {
           return operand && operand->role != plan::Operand::Role::weights &&
                  byte_count(operand->shape, operand->dtype) > most_bytes;
         });
}

// Of the specimen of that number, at the nearest size that runs the same shaders.
std::optional<KernelCheck> specimen_check(const Kernel& kernel, std::size_t number,
                                          const std::string& shaders,
                                          const hal::Capabilities& device) {
  constexpr int kMostTries = 48;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const int half_octaves = tries % 2 == 0 ? tries / 2 : -(tries + 1) / 2;
    const auto specimens = kernel.operation.specimens(std::exp2(half_octaves / 2.0));
    const plan::Operation& specimen = *specimens.at(number);
    if (!specimen.has_form_of(kernel.operation) || !is_affordable(specimen, device)) continue;
    const auto fitted = specimen.fit(kernel.candidate, device);
    if (!fitted) continue;
    plan::Recipe recipe = specimen.recipe(*fitted, device, kernel.sizes);
    if (shaders_of(recipe) == shaders) return KernelCheck(specimen, std::move(recipe));
  }
  return std::nullopt;
}

// A size-free kernel's pass holds for every size, and the one in hand may fill only a corner of one
// tile, or be vast.
std::vector<KernelCheck> checks_of(const Kernel& kernel, plan::Recipe recipe,
                                   const hal::Capabilities& device) {
  std::vector<KernelCheck> checks;
  const std::size_t specimens =
      kernel.sizes == plan::Sizes::parameters ? kernel.operation.specimens(1).size() : 0;
  for (std::size_t number = 0; number < specimens; ++number) {
    if (auto check = specimen_check(kernel, number, shaders_of(recipe), device))
      checks.push_back(*std::move(check));
  }
  if (checks.empty()) checks.emplace_back(kernel.operation, std::move(recipe));
  return checks;
}

// The same configuration if it is on offer, and else its algorithm's best.
std::optional<plan::Candidate> counterpart(const plan::Candidate& like,
                                           const plan::Operation& operation,
                                           const hal::Capabilities& device) {
  for (const auto& [algorithm, candidates, refusal] : operation.proposals(device)) {
    if (algorithm != like.algorithm || candidates.empty()) continue;
    const auto same =
        std::ranges::find_if(candidates, [&](const auto& each) { return each.is(like); });
    return same != candidates.end() ? *same : candidates.front();
  }
  return std::nullopt;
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
        checks(checks_of(kernel, std::move(recipe), device)) {}

  std::string key;
  std::string family;
  std::string job;
  std::string title;
  std::vector<KernelCheck> checks;  ///< There is at least one, and all have the same shaders.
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
  const std::string stand_in = fault_of_stand_in(kernel);
  record(trial, stand_in);
  return stand_in;
}

// A size-free form needs no large activations, and a miniature no large weights either. If not even
// that has room, the call still runs.
std::string Vetting::fault_of_stand_in(const Kernel& kernel) {
  const hal::Capabilities& device = bench_.runtime.capabilities();
  if (kernel.sizes == plan::Sizes::constants && device.code != hal::Code::native)
    return fault({kernel.operation, kernel.candidate, plan::Sizes::parameters});
  const auto miniature = kernel.operation.miniature();
  const auto candidate = counterpart(kernel.candidate, *miniature, device);
  if (!candidate) return {};
  return judge(Case({*miniature, *candidate}, miniature->recipe(*candidate, device), device))
      .value_or("");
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
  const plan::Recipe& recipe = trial.checks.front().recipe();
  std::string sources;
  for (const KernelCheck& check : trial.checks) sources += fmt::format("{}\n", check.extents());
  visit_steps(recipe, [&](const plan::Step& step) {
    if (const auto* const glsl = std::get_if<hal::GlslSource>(&step.source))
      sources += glsl->text("");
  });
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", SPORKLE_VERSION, bench_.device_key(),
                  runtime.info().features, trial.family, trial.job, hal::digest(sources));
  if (bench_.cache->load(hal::DiskCache::Section::checks, key)) return "";

  std::string refusal;
  visit_steps(recipe, [&](const plan::Step& step) {
    if (refusal.empty()) refusal = bench_.refusal_to_compile(step.source);
  });
  if (!refusal.empty()) return refusal;
  for (const KernelCheck& check : trial.checks) {
    if (!has_room(runtime, check.bytes())) return std::nullopt;
    try {
      if (!check.passes(bench_, device_turn_)) return "it gave a wrong result on test data";
    } catch (const OutOfMemoryError&) {
      return std::nullopt;
    }
  }
  bench_.cache->store(hal::DiskCache::Section::checks, key, "passed");
  return "";
}

}  // namespace sporkle::tuning
