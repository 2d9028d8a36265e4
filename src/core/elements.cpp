#include "core/elements.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/math.hpp"

namespace sporkle {
namespace {

using CopyRun = void (*)(const std::byte* source, std::int64_t stride, std::int64_t count,
                         std::byte* destination);

// A stored `From` stands for a `Value`. It uses memcpy, because neither side need be aligned.
template <class From, class Value, class To>
void copy_run(const std::byte* source, std::int64_t stride, std::int64_t count,
              std::byte* destination) {
  for (std::int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, source + (i * stride * std::int64_t{sizeof(From)}), sizeof(From));
    const auto converted = static_cast<To>(static_cast<Value>(value));
    std::memcpy(destination + (i * std::int64_t{sizeof(To)}), &converted, sizeof(To));
  }
}

template <class From, class Value>
CopyRun select_copy_of(DType from, DType to) {
  if (to == from) return copy_run<From, From, From>;
  if (to == DType::float32) return copy_run<From, Value, float>;
  if (to == DType::float16) return copy_run<From, Value, Half>;
  if (to == DType::bfloat16) return copy_run<From, Value, BFloat16>;
  if (to == DType::float64) return copy_run<From, Value, double>;
  fail("values convert only to floating-point dtypes; got {} to {}", to_string(from),
       to_string(to));
}

// Any byte but zero is true; Pillow's masks hold 255.
CopyRun select_copy(DType from, DType to) {
  if (from == DType::boolean) return select_copy_of<std::uint8_t, bool>(from, to);
  return visit_dtype(from, [&]<class From>(From) {
    using Value = std::conditional_t<std::is_same_v<From, BFloat16>, float, From>;
    return select_copy_of<From, Value>(from, to);
  });
}

// Calls `copy(offset, count)` for parts that together make up `count` items.
template <class Copy>
void share_copy(std::int64_t count, std::size_t item_bytes, ThreadPool& threads, const Copy& copy) {
  constexpr std::size_t kPartBytes = 128 * kKiB;
  constexpr std::int64_t kFewestParts = 4;  // For fewer, waking the threads takes longer.
  const auto part = static_cast<std::int64_t>(kPartBytes / item_bytes);
  if (count < part * kFewestParts) {
    copy(0, count);
    return;
  }
  const auto copy_part = [&](std::int64_t task, int /*thread*/) {
    copy(task * part, std::min(part, count - (task * part)));
  };
  threads.run_without_waiting(ceil_div(count, part), std::cref(copy_part));
}

void stream_bytes(const std::byte* source, std::size_t bytes, std::byte* destination) {
  std::size_t done = 0;
#ifdef __SSE2__
  // The hardware's prefetcher stops at the end of a page, and follows several streams at once.
  constexpr std::size_t kAhead = 2 * kKiB;
  constexpr std::size_t kStreams = 4;
  done = std::min(-reinterpret_cast<std::uintptr_t>(destination) % kHostAlignment, bytes);
  std::memcpy(destination, source, done);
  const std::size_t each = (bytes - done) / (kStreams * kHostAlignment) * kHostAlignment;
  for (std::size_t first = done; first < done + each; first += kHostAlignment) {
    for (std::size_t line = first; line < first + (kStreams * each); line += each) {
      __builtin_prefetch(source + std::min(line + kAhead, bytes), 0, 2);
      for (std::size_t at = line; at < line + kHostAlignment; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(destination + at),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + at)));
      }
    }
  }
  done += kStreams * each;
  _mm_sfence();
#endif
  std::memcpy(destination + done, source + done, bytes - done);
}

std::pair<std::intptr_t, std::intptr_t> reach_of(const ArrayView& view) {
  const auto size = static_cast<std::intptr_t>(size_of(view.dtype()));
  auto first = reinterpret_cast<std::intptr_t>(view.data());
  std::intptr_t end = first + size;
  for (std::size_t axis = 0; axis < view.shape().size(); ++axis) {
    (view.strides()[axis] < 0 ? first : end) +=
        (view.shape()[axis] - 1) * view.strides()[axis] * size;
  }
  return {first, end};
}

}  // namespace

bool is_aligned(const ArrayView& view) {
  return reinterpret_cast<std::uintptr_t>(view.data()) % size_of(view.dtype()) == 0;
}

bool may_overlap(const ArrayView& a, const ArrayView& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  return reach_of(a).first < reach_of(b).second && reach_of(b).first < reach_of(a).second;
}

bool has_integers_past_float32(const ArrayView& view) {
  if (is_float(view.dtype()) || size_of(view.dtype()) < sizeof(float)) return false;
  constexpr std::int64_t kPart = 1024;
  std::array<double, kPart> part{};
  for (std::int64_t first = 0; first < view.size(); first += kPart) {
    copy_elements(view, first, std::min(kPart, view.size() - first), part.data(), DType::float64);
    if (std::ranges::any_of(part, [](double x) { return x != static_cast<float>(x); })) return true;
  }
  return false;
}

void copy_elements(const ArrayView& source, std::int64_t first, std::int64_t count,
                   void* destination, DType dtype) {
  const CopyRun copy = select_copy(source.dtype(), dtype);
  if (count == 0) return;
  const auto* const origin = static_cast<const std::byte*>(source.data());
  auto* next = static_cast<std::byte*>(destination);
  const auto source_size = static_cast<std::int64_t>(size_of(source.dtype()));

  if (source.is_dense()) {
    const std::byte* const start = origin + (first * source_size);
    if (dtype == source.dtype()) {
      std::memcpy(next, start, static_cast<std::size_t>(count * source_size));
    } else {
      copy(start, 1, count, next);
    }
    return;
  }

  const Shape& shape = source.shape();
  const Strides& strides = source.strides();
  for (const std::int64_t end = first + count; first < end;) {
    std::int64_t offset = 0;
    std::int64_t rest = first;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      offset += rest % shape[axis] * strides[axis];
    }
    const std::int64_t run = std::min(end - first, shape.back() - (first % shape.back()));
    copy(origin + (offset * source_size), strides.back(), run, next);
    next += static_cast<std::size_t>(run) * size_of(dtype);
    first += run;
  }
}

void copy_elements(const ArrayView& source, std::int64_t first, std::int64_t count,
                   void* destination, DType dtype, ThreadPool& threads) {
  const std::size_t size = size_of(dtype);
  share_copy(count, size, threads, [&](std::int64_t offset, std::int64_t part) {
    copy_elements(source, first + offset, part,
                  static_cast<std::byte*>(destination) + (static_cast<std::size_t>(offset) * size),
                  dtype);
  });
}

void stream_elements(const ArrayView& source, void* destination, DType dtype, ThreadPool& threads) {
  constexpr auto kLargeBytes = static_cast<std::int64_t>(4 * kMiB);
  const std::int64_t bytes = source.size() * static_cast<std::int64_t>(size_of(dtype));
  if (bytes < kLargeBytes || dtype != source.dtype() || !source.is_dense()) {
    copy_elements(source, 0, source.size(), destination, dtype, threads);
    return;
  }
  share_copy(bytes, 1, threads, [&](std::int64_t offset, std::int64_t part) {
    stream_bytes(static_cast<const std::byte*>(source.data()) + offset,
                 static_cast<std::size_t>(part), static_cast<std::byte*>(destination) + offset);
  });
}

void copy_bytes(const void* source, std::size_t bytes, void* destination, ThreadPool& threads) {
  share_copy(
      static_cast<std::int64_t>(bytes), 1, threads, [&](std::int64_t offset, std::int64_t part) {
        std::memcpy(static_cast<std::byte*>(destination) + offset,
                    static_cast<const std::byte*>(source) + offset, static_cast<std::size_t>(part));
      });
}

}  // namespace sporkle
