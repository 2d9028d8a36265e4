#include "schedule/trace.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

namespace sporkle::schedule {
namespace {

constexpr std::string_view kStages[] = {"fill", "upload", "compute", "download", "read"};
constexpr std::size_t kFill = 0;
constexpr std::size_t kRead = 4;
constexpr std::size_t kStageOfQueue[] = {2, 1, 3};

}  // namespace

Trace::Trace(std::filesystem::path path) : path_(std::move(path)) {
  io::about(path_, [&] {
    io::OutputFile::check_writable(path_);
    file_.emplace(path_);
  });
}

template <class Write>
void Trace::attempt(Write write) noexcept {
  const std::scoped_lock lock(mutex_);
  if (!file_) return;
  try {
    write();
  } catch (...) {
    error_ = std::current_exception();
    file_.reset();
  }
}

void Trace::write(std::string_view event) {
  const std::string_view before = std::exchange(is_empty_, false) ? "{\"traceEvents\":[\n" : ",\n";
  for (const std::string_view text : {before, event}) {
    if (file_) file_->write(text.data(), text.size());
  }
}

void Trace::write_span(const Slot& slot, std::size_t stage, hal::Interval interval) {
  fmt::memory_buffer event;  // On the stack, at this length.
  fmt::format_to(
      std::back_inserter(event),
      R"({{"name":"{}","ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"batch":{}}}}})",
      kStages[stage], slot.lane + 1, stage + 1, interval.start * 1e6, interval.seconds() * 1e6,
      slot.batch.value_or(0));
  write({event.data(), event.size()});
}

void Trace::add_lane(std::string_view device) noexcept {
  attempt([&] {
    clock_offsets_.emplace_back();
    const auto name = [&](std::string_view what, std::size_t thread, std::string_view text) {
      write(fmt::format(R"({{"name":"{}_name","ph":"M","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
                        what, clock_offsets_.size(), thread, text));
    };
    name("process", 0, device);
    for (std::size_t stage = 0; stage < std::size(kStages); ++stage)
      name("thread", stage + 1, kStages[stage]);
  });
}

void Trace::add(const Slot& slot, double read_until) noexcept {
  attempt([&] {
    const BatchTimes& times = slot.times;
    hal::Interval whole{std::numeric_limits<double>::max(), 0};
    for (const auto& stage : times.stages) {
      if (stage) whole = {std::min(whole.start, stage->start), std::max(whole.end, stage->end)};
    }
    // A device begins after the submission and ends before the host knows. The offset moves only as
    // far as that demands, which also follows a clock that drifts or wraps.
    std::optional<double>& known = clock_offsets_.at(slot.lane);
    const double least = times.submit.start - whole.start;
    const double offset =
        std::max(std::min(known.value_or(least), times.finished - whole.end), least);
    known = offset;

    write_span(slot, kFill, times.fill);
    for (std::size_t queue = 0; queue < hal::kQueues; ++queue) {
      if (const auto& stage = times.stages[queue]) {
        write_span(slot, kStageOfQueue[queue], {stage->start + offset, stage->end + offset});
      }
    }
    write_span(slot, kRead, {times.read.start, read_until});
  });
}

void Trace::close() {
  attempt([&] {
    if (is_empty_) write("");
    constexpr std::string_view kEnd = "\n]}\n";
    if (file_) {
      file_->write(kEnd.data(), kEnd.size());
      file_->commit();
    }
    file_.reset();
  });
  const std::scoped_lock lock(mutex_);
  if (error_) io::about(path_, [&] { std::rethrow_exception(std::exchange(error_, nullptr)); });
}

}  // namespace sporkle::schedule
