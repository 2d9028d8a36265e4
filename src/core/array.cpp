#include "sporkle/array.hpp"

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/host_recycler.hpp"
#include "core/shape.hpp"

namespace sporkle {

ArrayView::ArrayView(const void* data, DType dtype, const Shape& shape)
    : ArrayView(data, dtype, shape, dense_strides(shape)) {}

ArrayView::ArrayView(const void* data, DType dtype, Shape shape, Strides strides)
    : data_(data),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      size_(element_count(shape_)) {
  if (strides_.size() != shape_.size()) {
    fail("an array needs one stride per axis; got shape {} and strides {}", format_shape(shape_),
         format_shape(strides_));
  }
  if (data_ == nullptr && size_ > 0) {
    fail("an array of shape {} needs data; got a null pointer", format_shape(shape_));
  }
}

bool ArrayView::is_dense() const {
  std::int64_t stride = 1;
  for (std::size_t axis = shape_.size(); axis-- > 0;) {
    if (shape_[axis] > 1 && strides_[axis] != stride) return size_ == 0;
    stride *= shape_[axis];
  }
  return true;
}

void ArrayView::require_size(std::size_t count) const {
  if (std::cmp_not_equal(count, size_)) {
    fail("an array of shape {} needs {} values; got {}", format_shape(shape_), size_, count);
  }
}

Array::Array(Shape shape, DType dtype) : Array(std::move(shape), dtype, nullptr) {}

Array::Array(Shape shape, DType dtype, const std::shared_ptr<detail::HostRecycler>& recycler)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(nullptr, Free{recycler, byte_count(shape_, dtype)}) {
  std::size_t& bytes = data_.get_deleter().bytes;
  if (recycler) {
    detail::HostRecycler::Block block = recycler->take(bytes);
    bytes = block.bytes;
    data_.reset(block.memory.release());
  } else {
    data_.reset(allocate_host(bytes).release());
  }
}

Array::Array(const ArrayView& source) : Array(source, source.dtype()) {}

Array::Array(const ArrayView& source, DType dtype) : Array(source.shape(), dtype) {
  copy_elements(source, 0, size_, data(), dtype);
}

void Array::Free::operator()(std::byte* data) const {
  HostMemory memory(data);
  if (const auto owner = recycler.lock()) owner->give_back({std::move(memory), bytes});
}

void Array::require_dtype(DType dtype) const {
  if (dtype != dtype_) {
    fail("the array holds {}; its values were asked for as {}", to_string(dtype_),
         to_string(dtype));
  }
}

}  // namespace sporkle
