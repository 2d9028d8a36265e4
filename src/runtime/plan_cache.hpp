// An executable on one device: what was prepared there, and the plans of its latest shapes.
//
// Most programs have one shape, so the first of each form gets kernels that are specialised to its
// sizes. Any other binds kernels that take sizes as parameters, which costs microseconds. A shape
// that keeps coming back is specialised in the background, and swapped in with the same bits.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "plan/arena.hpp"
#include "plan/plan.hpp"
#include "runtime/signature.hpp"
#include "sporkle/report.hpp"

namespace sporkle::detail {

struct DeviceState;

/// What an executable makes once for a form on a device, such as packed weights and kernel tables.
class Prepared : Pinned {
 public:
  struct Binding {
    plan::Recipe recipe;  ///< Its pack steps are run once, and take no operands.
    std::shared_ptr<const Explanation> explanation{};
    bool has_two_kinds = true;  ///< Whether plan::Sizes makes a difference to it.
  };

  virtual ~Prepared() = default;

  /// It may be called on the background thread, but never twice at once.
  virtual Binding bind(const PlanKey& key, plan::Sizes sizes) = 0;

  /// Chooses its kernels anew from now on, as it must after tuning.
  virtual void forget_choices() {}
};

/// Who learns of a fault that a plan finds in its input. A plan that may find one serves a single
/// kind of reader, so that nobody takes a fault that was meant for another.
enum class FaultReader : std::uint8_t {
  call,        ///< The call, which waits for the device.
  later_wait,  ///< Whoever next waits for the device.
  stream,      ///< The batch's slot.
};

/// One device segment of a host program, ready to be submitted.
struct BoundPlan : Pinned {
  std::shared_ptr<plan::Plan> plan;
  std::shared_ptr<const Explanation> explanation;  ///< Null unless one choice explains it.
  std::shared_ptr<const hal::FaultRecord> faults;  ///< Null if there can be none.

  FaultReader reader = FaultReader::call;
  bool is_size_free = false;  ///< Specialising it would give other kernels.

  std::mutex faults_mutex;               ///< A call holds it until it has read its fault.
  std::atomic<bool> is_spoiled = false;  ///< A call was given up, and may have left a fault.
};

/// The plans own no activations or weights, so dropping one loses only the time to bind it again.
/// It is thread-safe.
class PlanCache : Pinned {
 public:
  /// A shape is specialised after so many calls, unless other shapes push it out first. Only one
  /// that is a good part of all the calls lasts that long.
  static constexpr int kCallsToSpecialise = 64;
  static constexpr std::size_t kShapes = 16;
  /// A plan's memory, above all a driver's, takes longer to get than a later shape takes to bind.
  /// So such a plan passes it on after so many other shapes, unless its own has come back.
  static constexpr std::size_t kNewShapes = 2;

  using Key = std::shared_ptr<const PlanKey>;
  using Prepare = std::function<std::shared_ptr<Prepared>()>;

  PlanCache(DeviceState& device, Prepare prepare);
  ~PlanCache();

  /// For a call. It binds the key if it is not among the latest.
  std::shared_ptr<BoundPlan> find(const Key& key, FaultReader reader);
  /// Does not return until the plan is specialised. It is for one that will be replayed.
  std::shared_ptr<BoundPlan> find_specialised(const Key& key, FaultReader reader);
  /// Binds a plan that nobody else will get.
  std::shared_ptr<BoundPlan> bind_alone(const Key& key, FaultReader reader);

  /// How a call would be bound. Asking does not make its shape the first.
  struct Prospect {
    std::shared_ptr<Prepared> prepared;
    plan::Sizes sizes;
  };
  Prospect prospect_of(const PlanKey& key);
  std::shared_ptr<Prepared> prepared(const std::string& form = {});

  /// Whether anything has been bound, so that the weights are on the device.
  [[nodiscard]] bool has_bound() const { return has_bound_; }

  /// Starts afresh after tuning, but keeps the weights.
  void forget_choices();

 private:
  struct Form {
    std::shared_ptr<Prepared> prepared;
    std::int64_t tunings = 0;  ///< Those that it has taken into account.
    Key first{};
    int binds = 0;

    [[nodiscard]] plan::Sizes sizes_for(const PlanKey& key) const;
  };
  struct Entry {
    Key key;
    std::shared_ptr<BoundPlan> bound;  ///< Null if only the shape is remembered.
    int calls_to_specialise = 0;       ///< Zero if that is not to be done, or is under way.
    bool is_passing = false;  ///< It is a later shape, which has not come back after another.
  };

  Form& form_named(const std::string& name);
  Entry bind(const Key& key, FaultReader reader);
  Entry make_entry(const Key& key, FaultReader reader, plan::Sizes sizes,
                   Prepared::Binding binding);
  void specialise(const Key& key, FaultReader reader);

  Entry* bring_to_front(const Key& key, FaultReader reader);
  std::shared_ptr<BoundPlan> find_kept(const Key& key, FaultReader reader);
  void keep(Entry entry);
  void drop_plans();

  DeviceState& device_;
  Prepare prepare_;
  std::shared_ptr<plan::Arena> arena_;
  std::atomic<bool> has_bound_ = false;

  std::mutex binding_mutex_;  // A call whose plan is kept never waits for this one.
  LruCache<std::string, Form> forms_{256};
  std::int64_t tunings_ = 0;

  std::mutex mutex_;  // No device is called under it, so running out of memory may take it.
  std::map<std::size_t, std::vector<Entry>> entries_;  // By segment, and the latest first.
  hal::Reclaimer reclaimer_;
};

}  // namespace sporkle::detail
