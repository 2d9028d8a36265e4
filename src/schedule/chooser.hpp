// Decides where "auto" runs each call from host array to host array; docs/devices.md gives the
// rules. It opens no device and reads no clock: its caller does both, and reports the times.
// Thread-safe.
//
// A GPU that has no rating is weighed at the best that it could be. If it wins even then, the
// caller opens it, which rates it, and asks again. So nothing runs on a guess.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/lru_cache.hpp"
#include "core/pinned.hpp"
#include "plan/operation.hpp"
#include "schedule/pace.hpp"
#include "schedule/registry.hpp"

namespace sporkle::schedule {

/// Whether a job's weights stay on a device once they are there.
enum class Weights : std::uint8_t { kept, sent_each_call };

/// What a job would ask of one device.
struct Outlook {
  Demand demand;
  double weight_bytes = 0;  ///< Sent once, beside the demand.
  bool must_compile = false;
};

/// Predicts, without opening the device. An Error says why it can never run the job.
using Estimator =
    std::function<Outlook(const hal::Adapter&, const std::string& device_key, hal::DiskCache&)>;

/// Whether a device already holds a job's weights.
using Holds = std::function<bool(const hal::Adapter&)>;

/// One call, as the chooser weighs it. Calls of one form whose work is within the same power of two
/// share a history, scaled by their work. So a new size is weighed in microseconds, and calls that
/// never repeat a size still add up to a start-up that is worth paying.
struct Job {
  std::size_t form;    ///< A hash of all but the sizes.
  double work;         ///< It grows with the call's time, and is at least 1.
  Estimator estimate;  ///< It is called only when its history first meets a device.
  Holds holds{};       ///< Null if none does.
  /// The estimate is of its beginning alone, so its times say nothing of the device's pace.
  bool is_partial = false;
};

struct Histories;
struct History;
struct Standing;

struct Pick {
  const hal::Adapter* adapter = nullptr;
  std::vector<Explanation::DeviceForecast> forecasts{};
  std::string_view reason{};
  bool is_unrated = false;  ///< It won at its best case.
};

class Chooser : Pinned {
 public:
  Chooser(Registry& registry, hal::Options options);

  /// Where tensors live: the device with the fastest arithmetic. Loads the GPUs' drivers.
  const hal::Adapter& home();

  /// For the job's next call. If no device can run it, the home, whose error will say why.
  Pick choose(const Job& job);
  /// Where the job may well run: the home first, for tensors, then those that host arrays may use.
  std::vector<const hal::Adapter*> likely_devices(const Job& job);

  /// Whether the device is being weighed at its best case, and must be opened before it is trusted.
  bool is_unrated(const hal::Adapter& adapter);

  /// `rated` are the capabilities that the open device has.
  void saw_opening(const hal::Adapter& adapter, const hal::Capabilities& rated, double seconds);
  void saw_call(const Job& job, const hal::Adapter& adapter, double seconds);
  /// Rules the device out: for this job and for now or, if it would not open, for good. Returns
  /// whether another can still run it.
  bool saw_failure(const Job& job, const hal::Adapter& adapter, const std::string& reason);
  /// Rules a GPU out for good. Returns whether that is news.
  bool saw_loss(const hal::Adapter& adapter, const std::string& reason);
  /// After tuning, which makes the times of the job's form stale.
  void forget(const Job& job);

 private:
  struct Contender {
    const hal::Adapter& adapter;
    std::string device_key;
    hal::Adapter rated{};  ///< The same, with the figures by which it is weighed.
    bool is_unrated = false;
    std::string pace_key{};
    Pace pace{};
    std::string failure{};  ///< To open, or since.
  };

  void add_contender(const hal::Adapter& adapter);
  void rate(Contender& contender);
  void find_gpus();
  const hal::Adapter& find_home();
  Histories& histories_of(const Job& job);
  /// With a standing for every contender.
  History& history_of(const Job& job);
  std::vector<Explanation::DeviceForecast> forecast(const Job& job);
  void reopen_trials(const Job& job, std::size_t incumbent);
  [[nodiscard]] std::optional<std::size_t> index_of(const hal::Adapter& adapter) const;

  Registry& registry_;
  hal::Options options_;
  std::mutex mutex_;
  std::deque<Contender> contenders_;  // The CPU comes first.
  bool has_found_gpus_ = false;
  const hal::Adapter* home_ = nullptr;
  std::map<const hal::Adapter*, hal::Capabilities> open_;
  LruCache<std::size_t, std::shared_ptr<Histories>> forms_{256};
};

}  // namespace sporkle::schedule
