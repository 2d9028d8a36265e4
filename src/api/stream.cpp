#include "sporkle/stream.hpp"

#include <exception>
#include <thread>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/scope_exit.hpp"
#include "graph/element.hpp"
#include "runtime/sequence.hpp"
#include "runtime/stream.hpp"

namespace sporkle {
namespace {

using detail::StreamState;

template <class Hold>
schedule::Slot& held(const Hold& hold) {
  if (!hold) fail("this slot of a stream has been submitted or moved, and cannot be used again");
  return *hold;
}

std::size_t size_of_as(const ArrayView& view, DType dtype) {
  if (view.dtype() != dtype) {
    fail("the batch holds {}; its values were asked for as {}", to_string(view.dtype()),
         to_string(dtype));
  }
  return static_cast<std::size_t>(view.size());
}

}  // namespace

void Stream::Release::operator()(schedule::Slot* slot) const noexcept {
  stream->release(*slot);
}

void* Stream::Slot::data() const {
  return held(hold_).data(StreamState::kInput);
}

std::size_t Stream::Slot::size_as(DType dtype) const {
  return size_of_as(held(hold_).view(StreamState::kInput), dtype);
}

std::int64_t Stream::Slot::submit(std::optional<std::int64_t> images) {
  schedule::Slot& slot = held(hold_);
  schedule::Juggler& juggler = hold_.get_deleter().stream->juggler();
  const std::int64_t batch = about_batch(juggler.submitted(), [&] {
    if (images) {
      const Shape& shape = slot.view(StreamState::kInput).shape();
      if (!slot.routine().has_batch_axis)
        fail("a slot of shape {} has no batch axis to shorten", format_shape(shape));
      if (*images < 0 || *images > shape.front()) {
        fail("a slot of shape {} does not hold a batch of {} images", format_shape(shape), *images);
      }
      slot.shorten(*images);
    }
    return juggler.submit(slot);
  });
  static_cast<void>(hold_.release());  // NOLINT(bugprone-unused-return-value): the juggler has it.
  return batch;
}

std::int64_t Stream::Result::batch() const {
  return held(hold_).batch.value_or(0);
}

const ArrayView& Stream::Result::input() const {
  return held(hold_).view(StreamState::kInput);
}

const ArrayView& Stream::Result::output() const {
  return held(hold_).view(StreamState::kOutput);
}

std::size_t Stream::Result::size_as(DType dtype) const {
  return size_of_as(output(), dtype);
}

std::size_t Stream::Result::output_count() const {
  return held(hold_).routine().ports.size() - StreamState::kOutput;
}

const ArrayView& Stream::Result::output_at(std::size_t number) const {
  if (number >= output_count())
    fail("a result has {} outputs; got the number {}", output_count(), number);
  return hold_->view(StreamState::kOutput + number);
}

Array Stream::Result::read() const {
  return read_at(0);
}

Array Stream::Result::read_at(std::size_t number) const {
  const ArrayView& source = output_at(number);
  Array values = hold_.get_deleter().stream->array_like(source);
  hold_.get_deleter().stream->read(source, values.data());
  return values;
}

void Stream::Result::read_into(void* destination, std::size_t bytes) const {
  require_room(destination, bytes, output().shape(), output().dtype());
  hold_.get_deleter().stream->read(output(), destination);
}

Stream::Stream(std::shared_ptr<StreamState> state) : state_(std::move(state)) {}

bool Stream::has_room() const {
  return state_->juggler().has_room();
}

Stream::Slot Stream::acquire(const Shape& shape, DType dtype) const {
  return about_batch(state_->juggler().submitted(),
                     [&] { return Slot(Hold(&state_->acquire(shape, dtype), {state_})); });
}

std::int64_t Stream::push(const ArrayView& batch) const {
  std::optional<Array> integers;
  const DType dtype = about_batch(state_->juggler().submitted(), [&] {
    const DType stored = state_->slot_dtype(batch);
    if (!is_float(stored) && stored != batch.dtype())
      integers = model::converted_exactly(batch, stored, "the input");
    return stored;
  });
  Slot slot = acquire(batch.shape(), dtype);
  // To copy a view would allocate, which a steady stream must not.
  if (integers) {
    state_->fill(*slot.hold_, *integers);
  } else {
    state_->fill(*slot.hold_, batch);
  }
  return slot.submit();
}

std::optional<Stream::Result> Stream::next() const {
  schedule::Juggler& juggler = state_->juggler();
  Hold slot(about_batch(juggler.submitted(), [&] { return juggler.next(); }), {state_});
  if (!slot) return std::nullopt;
  if (slot->error) {
    about_batch(slot->batch.value_or(0),
                [&] { about(slot->device_id(), [&] { std::rethrow_exception(slot->error); }); });
  }
  about_batch(slot->batch.value_or(0), [&] { state_->review(*slot); });
  return Result(std::move(slot));
}

void Stream::run(const std::function<bool()>& produce,
                 const std::function<void(const Result&)>& consume) const {
  schedule::Juggler& juggler = state_->juggler();
  std::exception_ptr producer_error;
  const auto keep_producing = [&] {
    try {
      while (juggler.wait_for_room() && about_batch(juggler.submitted(), produce)) {
      }
    } catch (...) {
      producer_error = std::current_exception();
    }
    juggler.end_production();
  };

  detail::refuse_while_recording("a stream");
  juggler.begin_production();
  {
    std::jthread producer;
    const ScopeExit stop_producer([&] { juggler.end_production(); });
    producer = std::jthread(keep_producing);
    while (juggler.wait_for_batch()) {
      if (const auto result = next()) about_batch(result->batch(), [&] { consume(*result); });
    }
  }
  if (producer_error) std::rethrow_exception(producer_error);
  static_cast<void>(next());  // Throws if the stream was cancelled.
}

void Stream::cancel() const {
  state_->juggler().cancel();
}

void Stream::finish_trace() const {
  state_->finish_trace();
}

std::vector<StreamShare> Stream::shares() const {
  return state_->shares();
}

}  // namespace sporkle
