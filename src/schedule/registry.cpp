#include "schedule/registry.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/process.hpp"
#include "core/text.hpp"
#include "tune/probe/probe.hpp"
#include "tune/probe/store.hpp"

namespace sporkle::schedule {
namespace {

bool is_usable(const hal::Adapter& adapter) {
  return adapter.info.unusable_reason.empty();
}

auto grade(const hal::Adapter& adapter) {
  const DeviceKind kind = adapter.info.kind;
  return std::tuple(is_usable(adapter), kind != DeviceKind::software,
                    kind == DeviceKind::discrete_gpu);
}

// A GPU whose driver counts no cores ranks as a middling one of its kind.
auto merit(const hal::Adapter& adapter) {
  const hal::Machine& machine = adapter.capabilities.machine;
  const int middling = adapter.info.kind == DeviceKind::discrete_gpu ? 32 : 8;
  return std::tuple(grade(adapter),
                    machine.is_unmeasured && machine.cores_are_guessed ? middling : machine.cores,
                    adapter.info.memory_bytes);
}

bool is_same_card(const hal::Adapter& a, const hal::Adapter& b) {
  return !a.card.empty() && a.card == b.card;
}

}  // namespace

Registry::Registry(std::vector<hal::Backend> backends, hal::Options options)
    : options_(std::move(options)) {
  for (hal::Backend& backend : backends) entries_.push_back({std::move(backend)});
}

const std::vector<hal::Adapter>& Registry::adapters_of(Entry& entry) {
  const std::scoped_lock lock(mutex_);
  if (entry.discovered) return entry.adapters;
  try {
    entry.adapters = entry.backend.discover(options_);
  } catch (const ForkedError& error) {
    entry.reason = error.what();
    entry.backend.remedy = "or use the CPU";
  } catch (const DeviceError& error) {
    entry.reason = error.what();
  }
  for (std::size_t index = 0; index < entry.adapters.size(); ++index) {
    DeviceInfo& info = entry.adapters[index].info;
    info.id = info.kind == DeviceKind::cpu ? entry.backend.name
                                           : fmt::format("{}:{}", entry.backend.name, index);
    if (const auto probe =
            probing::load_probe(*options_.cache, tuning::device_key(info, options_.disabled))) {
      probing::calibrate(*probe, info, entry.adapters[index].capabilities);
    }
  }
  entry.discovered = true;
  return entry.adapters;
}

const hal::Adapter* Registry::best_of(Entry& entry) {
  const std::vector<hal::Adapter>& adapters = adapters_of(entry);
  if (adapters.empty()) return nullptr;
  const hal::Adapter& best = *std::ranges::max_element(adapters, {}, merit);
  if (!options_.local_rank) return &best;

  // The best comes first, so that a lone rank gets what it would without a launcher.
  std::vector<const hal::Adapter*> peers{&best};
  for (const hal::Adapter& adapter : adapters) {
    const auto is_listed = [&](const hal::Adapter* peer) {
      return peer == &adapter || is_same_card(*peer, adapter);
    };
    if (grade(adapter) == grade(best) && std::ranges::none_of(peers, is_listed))
      peers.push_back(&adapter);
  }
  return peers[static_cast<std::size_t>(*options_.local_rank) % peers.size()];
}

std::vector<BackendInfo> Registry::describe() {
  std::vector<BackendInfo> backends;
  for (Entry& entry : entries_) {
    BackendInfo& info = backends.emplace_back();
    info.name = entry.backend.name;
    for (const hal::Adapter& adapter : adapters_of(entry)) info.devices.push_back(adapter.info);
    if (info.devices.empty()) {
      info.reason = entry.reason;
      info.remedy = entry.backend.remedy;
    }
    if (entry.backend.notes) info.notes = entry.backend.notes();
    const auto& has_earned_trust = entry.backend.has_earned_trust;
    if (has_earned_trust && !info.devices.empty() && !has_earned_trust(options_))
      info.notes.push_back(
          fmt::format("auto leaves it alone until 'sporkle {} selftest' has passed", info.name));
  }
  return backends;
}

const hal::Adapter& Registry::find(std::string_view name) {
  if (name.find(',') != std::string_view::npos) refuse(name, "only a stream takes several devices");
  const std::size_t colon = name.find(':');
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& each) { return each.backend.name == name.substr(0, colon); });
  if (entry == entries_.end()) refuse(name, "no backend has that name");

  const hal::Adapter* adapter = best_of(*entry);
  if (adapter == nullptr) {
    refuse(name, fmt::format("{}; {}", entry->reason, entry->backend.remedy));
  }
  if (colon != std::string_view::npos) {
    const auto index = parse_number<std::size_t>(name.substr(colon + 1));
    if (!index || *index >= entry->adapters.size()) refuse(name, "no device has that number");
    adapter = &entry->adapters[*index];
  }
  if (!is_usable(*adapter)) refuse(name, adapter->info.unusable_reason);
  return *adapter;
}

std::vector<const hal::Adapter*> Registry::gpus_of(Entry& entry) {
  std::vector<const hal::Adapter*> gpus;
  for (const hal::Adapter& adapter : adapters_of(entry)) {
    const auto is_alike = [&](const hal::Adapter* other) {
      return other->info.name == adapter.info.name || is_same_card(*other, adapter);
    };
    if (options_.local_rank && &adapter != best_of(entry)) continue;
    if (is_usable(adapter) && adapter.info.kind != DeviceKind::software &&
        std::ranges::none_of(gpus, is_alike)) {
      gpus.push_back(&adapter);
    }
  }
  std::ranges::stable_sort(gpus, std::greater(),
                           [](const hal::Adapter* gpu) { return merit(*gpu); });
  return gpus;
}

std::vector<const hal::Adapter*> Registry::gpus() {
  std::vector<const hal::Adapter*> gpus;
  for (Entry& entry : std::span(entries_).subspan(1)) {
    const auto& has_earned_trust = entry.backend.has_earned_trust;
    if (has_earned_trust ? has_earned_trust(options_) : gpus.empty())
      std::ranges::copy(gpus_of(entry), std::back_inserter(gpus));
  }
  return gpus;
}

void Registry::refuse(std::string_view name, std::string_view reason) {
  std::string available;
  for (Entry& entry : entries_) {
    for (const hal::Adapter& adapter : adapters_of(entry)) {
      if (!is_usable(adapter)) continue;
      available += fmt::format("\n  {:<9} {}", adapter.info.id, adapter.info.name);
    }
  }
  fail("the device '{}' is not available: {}. This machine has:{}", name, reason, available);
}

}  // namespace sporkle::schedule
