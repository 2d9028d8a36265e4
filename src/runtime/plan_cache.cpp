#include "runtime/plan_cache.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/interrupt.hpp"
#include "runtime/device.hpp"

namespace sporkle::detail {
namespace {

// It runs them all, so that one more binding avoids every kernel that is wrong.
bool passes_its_checks(const plan::Recipe& recipe) {
  return std::ranges::count_if(recipe.checks, [](const auto& passes) {
           poll_for_interrupt();
           return !passes();
         }) == 0;
}

}  // namespace

PlanCache::PlanCache(DeviceState& device, Prepare prepare)
    : device_(device),
      prepare_(std::move(prepare)),
      arena_(std::make_shared<plan::Arena>(device.runtime)),
      reclaimer_(device.runtime.caches(), [this] { drop_plans(); }) {}

PlanCache::~PlanCache() {
  device_.background.cancel(this);
  device_.recycler->trim();  // It keeps the memory of results that nobody may ask for again.
}

plan::Sizes PlanCache::Form::sizes_for(const PlanKey& key) const {
  return !first || first->equals(key) ? plan::Sizes::constants : plan::Sizes::parameters;
}

PlanCache::Form& PlanCache::form_named(const std::string& name) {
  Form& form = forms_.find_or_make(name, [&] { return Form{prepare_(), tunings_}; });
  if (form.tunings != tunings_) {
    form.prepared->forget_choices();
    form = {form.prepared, tunings_};
  }
  return form;
}

std::shared_ptr<Prepared> PlanCache::prepared(const std::string& form) {
  const std::scoped_lock binding(binding_mutex_);
  return form_named(form).prepared;
}

PlanCache::Prospect PlanCache::prospect_of(const PlanKey& key) {
  const std::scoped_lock binding(binding_mutex_);
  const Form& form = form_named(key.form());
  return {form.prepared, form.sizes_for(key)};
}

PlanCache::Entry PlanCache::bind(const Key& key, FaultReader reader) {
  const Form& form = form_named(key->form());
  const plan::Sizes sizes = form.sizes_for(*key);
  while (true) {
    Prepared::Binding binding = form.prepared->bind(*key, sizes);
    if (passes_its_checks(binding.recipe))
      return make_entry(key, reader, sizes, std::move(binding));
  }
}

PlanCache::Entry PlanCache::make_entry(const Key& key, FaultReader reader, plan::Sizes sizes,
                                       Prepared::Binding binding) {
  Form& form = form_named(key->form());
  // The first two binds have shaders to compile, of one kind each, and are worth starting threads.
  const bool has_shaders = device_.runtime.capabilities().code != hal::Code::native;
  std::optional<ThreadPool> compilers;
  if (has_shaders && form.binds < 2) compilers.emplace(device_.host_threads().size());

  const bool packs = !binding.recipe.pack.empty();
  const auto bound = std::make_shared<BoundPlan>();
  bound->plan = std::make_shared<plan::Plan>(device_.runtime, std::move(binding.recipe), nullptr,
                                             compilers ? &*compilers : nullptr, arena_);
  if (packs) bound->plan->submit({}, plan::Plan::Phases::pack);
  bound->reader = reader;
  bound->is_size_free = has_shaders && sizes == plan::Sizes::parameters;
  if (bound->is_size_free) bound->plan->start_early();
  bound->explanation = std::move(binding.explanation);
  bound->faults = bound->plan->faults();

  if (!form.first && binding.has_two_kinds) form.first = key;
  form.binds = std::min(form.binds + 1, 2);
  has_bound_ = true;
  return {.key = key,
          .bound = bound,
          .calls_to_specialise = bound->is_size_free ? kCallsToSpecialise - 1 : 0,
          .is_passing = sizes == plan::Sizes::parameters && reader != FaultReader::stream};
}

std::shared_ptr<BoundPlan> PlanCache::bind_alone(const Key& key, FaultReader reader) {
  const std::scoped_lock binding(binding_mutex_);
  return bind(key, reader).bound;
}

PlanCache::Entry* PlanCache::bring_to_front(const Key& key, FaultReader reader) {
  std::vector<Entry>& entries = entries_[key->segment()];
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return (!entry.bound || !entry.bound->faults || entry.bound->reader == reader) &&
           (entry.key == key || entry.key->equals(*key));
  });
  if (found == entries.end()) return nullptr;
  if (found != entries.begin()) found->is_passing = false;
  std::rotate(entries.begin(), found, found + 1);
  return &entries.front();
}

std::shared_ptr<BoundPlan> PlanCache::find_kept(const Key& key, FaultReader reader) {
  const std::scoped_lock lock(mutex_);
  Entry* const entry = bring_to_front(key, reader);
  if (entry == nullptr || !entry->bound || entry->bound->is_spoiled) return nullptr;
  if (entry->calls_to_specialise > 0) {
    if (--entry->calls_to_specialise == 0)
      device_.background.post(this, [this, key, reader] { specialise(key, reader); });
  }
  return entry->bound;
}

// Destroying a plan waits for the device, so those that are pushed out outlast the lock.
void PlanCache::keep(Entry entry) {
  std::shared_ptr<BoundPlan> passing;
  const std::scoped_lock lock(mutex_);
  std::vector<Entry>& entries = entries_[entry.key->segment()];
  if (const Entry* const known = bring_to_front(entry.key, entry.bound->reader)) {
    entry.is_passing = entry.is_passing && known->is_passing;
  } else {
    if (entries.size() < kShapes) entries.emplace_back();
    std::ranges::rotate(entries, entries.end() - 1);
  }
  std::swap(entries.front(), entry);

  if (entries.size() > kNewShapes && entries[kNewShapes].is_passing)
    passing = std::move(entries[kNewShapes].bound);
}

std::shared_ptr<BoundPlan> PlanCache::find(const Key& key, FaultReader reader) {
  if (auto bound = find_kept(key, reader)) return bound;
  const std::scoped_lock binding(binding_mutex_);
  if (auto bound = find_kept(key, reader)) return bound;
  const Entry entry = bind(key, reader);
  keep(entry);
  return entry.bound;
}

std::shared_ptr<BoundPlan> PlanCache::find_specialised(const Key& key, FaultReader reader) {
  std::shared_ptr<BoundPlan> bound = find(key, reader);
  if (!bound->is_size_free) return bound;
  specialise(key, reader);
  return find(key, reader);
}

// The shaders are compiled and checked with no lock held, so that no call waits for them.
void PlanCache::specialise(const Key& key, FaultReader reader) {
  const auto is_kept = [&] {
    const std::scoped_lock lock(mutex_);
    return bring_to_front(key, reader) != nullptr;
  };
  std::unique_lock binding(binding_mutex_);
  if (!is_kept()) return;
  const std::int64_t tunings = tunings_;
  Prepared::Binding specialised =
      form_named(key->form()).prepared->bind(*key, plan::Sizes::constants);
  binding.unlock();

  if (!passes_its_checks(specialised.recipe)) {
    specialise(key, reader);  // Those that are wrong now stay size-free.
    return;
  }
  for (const plan::Step& step : specialised.recipe.run) {
    poll_for_interrupt();
    device_.runtime.compile(step.source);
  }

  binding.lock();
  if (tunings == tunings_ && is_kept())
    keep(make_entry(key, reader, plan::Sizes::constants, std::move(specialised)));
}

void PlanCache::drop_plans() {
  decltype(entries_) dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(entries_);
}

void PlanCache::forget_choices() {
  const std::scoped_lock binding(binding_mutex_);
  ++tunings_;
  drop_plans();
}

}  // namespace sporkle::detail
