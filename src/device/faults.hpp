// Work that finds its input wrong cannot throw. It leaves a record in a buffer, which the host
// reads when it next waits for the device, so that submitting the work never waits.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/pinned.hpp"
#include "device/device.hpp"
#include "device/replay.hpp"

namespace sporkle::hal {

class Runtime;

/// The first words of a buffer, which stay zero unless work fails.
struct FaultRecord {
  std::shared_ptr<const Buffer> buffer;
  std::size_t words;
  /// Throws the error that they tell of, if any. It must not keep the device open.
  std::function<void(std::span<const std::uint32_t>)> raise;
  /// After a fault the work's outputs mean nothing, and each throws it until it is written anew.
  bool spoils_outputs = false;

  [[nodiscard]] std::size_t bytes() const { return words * sizeof(std::uint32_t); }
};

/// Thread-safe.
class Faults : Pinned {
 public:
  /// What a piece of work writes. A buffer is known by its lease, which is never used again.
  using Output = std::weak_ptr<const Buffer>;
  using Outputs = std::vector<Output>;

  explicit Faults(Runtime& runtime) : runtime_(runtime) {}

  /// Call these before and after submitting work that may write the record. The first keeps its
  /// fault apart from that of earlier work with other outputs.
  void make_way(const FaultRecord& record, const Outputs& outputs);
  void watch(const std::shared_ptr<const FaultRecord>& record, const Outputs& outputs);

  /// It is written anew, so a fault that has been thrown no longer concerns it.
  void renew(const Output& output);

  /// Waits for the watched work, if there is any. Throws the fault of the work that wrote `output`,
  /// once unless it spoiled that, or else the first fault since the last report.
  void report(const std::shared_ptr<const Buffer>& output = nullptr);

  /// Waits for work that is not watched, and throws its fault. The record is then zero again.
  void require_none(const FaultRecord& record);

 private:
  struct Watched {
    std::shared_ptr<const FaultRecord> record;
    Outputs outputs;
    std::optional<std::size_t> word{};  ///< In the log, if the record was used again.
  };
  struct Fault {
    std::exception_ptr error;
    bool spoils_outputs = false;
    bool was_thrown = false;
  };

  Watched* holder_of(const FaultRecord& record);
  void move_to_log(const FaultRecord& record);
  void read_watched();

  Runtime& runtime_;
  std::atomic<bool> has_news_ = false;
  std::mutex mutex_;
  std::shared_ptr<const Buffer> log_;
  std::size_t logged_words_ = 0;
  // By a record's buffer and length, and the log's word. Recording costs far more than replaying.
  std::map<std::array<std::uint64_t, 3>, std::unique_ptr<Replay>> moves_;
  std::deque<Watched> watched_;
  std::shared_ptr<Fault> first_;
  std::map<Output, std::shared_ptr<Fault>, std::owner_less<>> incomplete_;
};

}  // namespace sporkle::hal
