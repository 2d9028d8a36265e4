#include "tune/vetting.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "tune/trial.hpp"

namespace sporkle::tuning {

std::string Vetting::fault(const plan::Operation& operation, std::string_view algorithm,
                           plan::Sizes sizes) {
  const auto miniature = operation.miniature();
  Verdict& verdict = verdict_on(*miniature, algorithm, sizes);
  const std::scoped_lock lock(verdict.mutex);
  if (verdict.fault) return *verdict.fault;

  const std::string fault = examine(*miniature, algorithm, sizes);
  if (!fault.empty()) {
    bench_.warn(fmt::format("{}: the {}algorithm {} is set aside on {}: {}", operation.name(),
                            sizes == plan::Sizes::parameters ? "size-free form of the " : "",
                            algorithm, bench_.runtime.info().id, fault));
  }
  return verdict.fault.emplace(fault);
}

bool Vetting::has_set_aside(const plan::Operation& operation, std::string_view algorithm) {
  Verdict& verdict = verdict_on(*operation.miniature(), algorithm, plan::Sizes::constants);
  const std::scoped_lock lock(verdict.mutex);
  return verdict.fault && !verdict.fault->empty();
}

Vetting::Verdict& Vetting::verdict_on(const plan::Operation& miniature, std::string_view algorithm,
                                      plan::Sizes sizes) {
  const std::scoped_lock lock(mutex_);
  return verdicts_[{miniature.key(), algorithm, sizes}];
}

// Only a pass is kept on disk, so that one bad moment does not cost an algorithm for good.
std::string Vetting::examine(const plan::Operation& miniature, std::string_view algorithm,
                             plan::Sizes sizes) const {
  const hal::Capabilities& device = bench_.runtime.capabilities();
  if (device.only_compiles) return {};
  const std::vector<plan::Proposal> proposals = miniature.proposals(device);
  const auto proposal = std::ranges::find(proposals, algorithm, &plan::Proposal::algorithm);
  ensure(proposal != proposals.end() && !proposal->candidates.empty(),
         "an algorithm that applies to an operation applies to its miniature");
  const plan::Candidate& candidate = proposal->candidates.front();

  const plan::Recipe recipe = miniature.recipe(candidate, device, sizes);
  std::string sources;
  for (const plan::Step& step : recipe.run) {
    if (const auto* const glsl = std::get_if<hal::GlslSource>(&step.source))
      sources += glsl->text("");
  }
  const std::string key =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", SPORKLE_VERSION, bench_.device_key(),
                  bench_.runtime.info().features, miniature.key(), algorithm, hal::digest(sources));
  if (bench_.cache->load(hal::DiskCache::Section::checks, key)) return {};

  // Any other failure is the device's, and says nothing of the algorithm.
  try {
    for (const auto* const steps : {&recipe.pack, &recipe.run}) {
      for (const plan::Step& step : *steps) bench_.runtime.compile(step.source);
    }
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError& error) {
    if (bench_.runtime.loss()) throw;
    return error.what();
  }
  if (!Trial(bench_.runtime, miniature, *bench_.threads).check(candidate, sizes).passed())
    return "it gave a wrong result on a small test";
  bench_.cache->store(hal::DiskCache::Section::checks, key, "passed");
  return {};
}

}  // namespace sporkle::tuning
