// Batches from host to host, several at a time, so that transfers overlap with computing; see
// docs/streaming.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sporkle/array.hpp"
#include "sporkle/device.hpp"
#include "sporkle/export.h"
#include "sporkle/report.hpp"

namespace sporkle {

namespace detail {
class StreamState;
}  // namespace detail
namespace schedule {
class Slot;
}  // namespace schedule

struct StreamOptions {
  /// The devices that share the batches, by their speed. Empty: the operator's own.
  std::vector<Device> devices{};
  /// Slots on each device, from 1 to 64. Zero: two, and more where measurement calls for them.
  int depth = 0;
  /// A file for the times of every stage, in Chrome's trace format. See `finish_trace`.
  std::filesystem::path trace{};
};

/// One device's part in a stream.
struct StreamShare {
  std::int64_t batches = 0;
  int slots = 0;
  Explanation explanation;  ///< Of the stream's first shape. It names the device.
};

/// Made by an operator's `stream`. Batches are numbered from 0 as they are submitted, and their
/// results come in that order. An Error that concerns one has its number in `batch`. A batch is the
/// operator's first input, and a result its first output.
///
/// It is a handle, and thread-safe, but room that one producer has seen may be taken by another. A
/// call may wait for a device, but never for another caller.
class SPORKLE_API Stream {
  struct Release {
    std::shared_ptr<detail::StreamState> stream;
    void operator()(schedule::Slot* slot) const noexcept;
  };
  using Hold = std::unique_ptr<schedule::Slot, Release>;

 public:
  /// Memory to write a batch into, densely. Reading it back may be very slow. A slot that is
  /// dropped unsubmitted goes back to the stream.
  class Slot {
   public:
    [[nodiscard]] void* data() const;
    /// The elements, which must be of type T.
    template <class T>
    [[nodiscard]] std::span<T> values() const {
      return {static_cast<T*>(data()), size_as(dtype_of<T>())};
    }

    /// Sends it off, whole or only its first `images`. Returns its number.
    std::int64_t submit(std::optional<std::int64_t> images = {});

   private:
    friend class Stream;
    explicit Slot(Hold hold) : hold_(std::move(hold)) {}
    [[nodiscard]] std::size_t size_as(DType dtype) const;

    Hold hold_;
  };

  /// A finished batch, in place. Its views and spans are valid only until it is dropped.
  class Result {
   public:
    [[nodiscard]] std::int64_t batch() const;
    [[nodiscard]] const ArrayView& input() const;
    [[nodiscard]] const ArrayView& output() const;
    /// The output's elements, which must be of type T.
    template <class T>
    [[nodiscard]] std::span<const T> values() const {
      return {static_cast<const T*>(output().data()), size_as(dtype_of<T>())};
    }

    /// These copy the output, with the context's threads. `bytes` must be its size.
    [[nodiscard]] Array read() const;
    void read_into(void* destination, std::size_t bytes) const;

    /// For an operator with several outputs, by their number. The others give the first.
    [[nodiscard]] std::size_t output_count() const;
    [[nodiscard]] const ArrayView& output_at(std::size_t number) const;
    [[nodiscard]] Array read_at(std::size_t number) const;

   private:
    friend class Stream;
    explicit Result(Hold hold) : hold_(std::move(hold)) {}
    [[nodiscard]] std::size_t size_as(DType dtype) const;

    Hold hold_;
  };

  /// Calls `produce` on a thread of the stream's whenever there is room, to submit one batch or to
  /// return false, and `consume` on this thread with each result, until all are consumed. If
  /// `produce` or a device fails, earlier results are consumed first.
  void run(const std::function<bool()>& produce,
           const std::function<void(const Result&)>& consume) const;

  /// Whether another batch can go in. If not, `next` has a result to take and drop.
  [[nodiscard]] bool has_room() const;
  /// The dtype is one that the operator takes in a tensor. Shapes may vary from batch to batch.
  [[nodiscard]] Slot acquire(const Shape& shape, DType dtype = DType::float32) const;
  /// Copies a batch into a slot, converted as the operator converts a host array, and submits it.
  std::int64_t push(const ArrayView& batch) const;  // NOLINT(*-nodiscard)
  /// Waits for the oldest batch. Empty if none is under way. After it has thrown for one batch, it
  /// goes on with the next.
  [[nodiscard]] std::optional<Result> next() const;

  /// Refuses further batches. Those submitted are still delivered; then `next` and `run` always
  /// throw CancelledError.
  void cancel() const;

  /// Completes the trace with the results dropped so far, and reports a failure to write it. Later
  /// batches are not traced. Dropping a stream that has run does the same in silence.
  void finish_trace() const;

  /// For the devices that have joined; none before the first batch.
  [[nodiscard]] std::vector<StreamShare> shares() const;

 private:
  friend struct detail::Access;
  explicit Stream(std::shared_ptr<detail::StreamState> state);

  std::shared_ptr<detail::StreamState> state_;
};

}  // namespace sporkle
