// Data in the host's memory: a view of somebody else's, and an array that owns its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "sporkle/export.h"
#include "sporkle/types.hpp"

namespace sporkle {

namespace detail {
struct Access;
class HostRecycler;
}  // namespace detail

/// Describes elements that it does not own. Sporkle never keeps a view after a call returns.
class SPORKLE_API ArrayView {
 public:
  /// Dense, with the last axis contiguous.
  ArrayView(const void* data, DType dtype, const Shape& shape);

  /// `data` points to the element whose indices are all zero.
  ArrayView(const void* data, DType dtype, Shape shape, Strides strides);

  /// Dense over a std::vector, std::span or the like, whose size must match the shape.
  template <std::ranges::contiguous_range Range>
  ArrayView(const Range& values, const Shape& shape)
      : ArrayView(std::ranges::data(values), dtype_of<std::ranges::range_value_t<Range>>(), shape) {
    require_size(std::ranges::size(values));
  }

  [[nodiscard]] const void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const Strides& strides() const { return strides_; }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] bool is_dense() const;

 private:
  void require_size(std::size_t count) const;

  const void* data_;
  DType dtype_;
  Shape shape_;
  Strides strides_;
  std::int64_t size_;
};

/// Owns dense elements. It moves; to copy one, write `Array(other.view())`.
class SPORKLE_API Array {
 public:
  /// The elements start uninitialised.
  explicit Array(Shape shape, DType dtype = DType::float32);

  /// A dense copy.
  explicit Array(const ArrayView& source);

  /// A dense copy, rounded to a floating-point dtype.
  Array(const ArrayView& source, DType dtype);

  [[nodiscard]] void* data() { return data_.get(); }
  [[nodiscard]] const void* data() const { return data_.get(); }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] std::int64_t size() const { return size_; }

  /// The elements, which must be of type T.
  template <class T>
  [[nodiscard]] std::span<T> values() & {
    require_dtype(dtype_of<T>());
    return {static_cast<T*>(data()), static_cast<std::size_t>(size_)};
  }
  template <class T>
  [[nodiscard]] std::span<const T> values() const& {
    require_dtype(dtype_of<T>());
    return {static_cast<const T*>(data()), static_cast<std::size_t>(size_)};
  }
  template <class T>
  void values() && = delete;  // The span would outlive the elements.

  [[nodiscard]] ArrayView view() const { return {data(), dtype_, shape_}; }
  operator ArrayView() const { return view(); }

 private:
  friend struct detail::Access;
  struct Free {
    std::weak_ptr<detail::HostRecycler> recycler;
    std::size_t bytes;

    void operator()(std::byte* data) const;
  };

  Array(Shape shape, DType dtype, const std::shared_ptr<detail::HostRecycler>& recycler);

  void require_dtype(DType dtype) const;

  DType dtype_;
  Shape shape_;
  std::int64_t size_;
  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace sporkle
