#include "graph/constant.hpp"

#include <atomic>

#include <mutex>
#include <optional>
#include <utility>

#include "core/elements.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "device/disk_cache.hpp"

namespace sporkle::model {

namespace {

constexpr std::size_t kSmallBytes = 4096;
constexpr int kMostDeferredSteps = 8;

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> made = 0;
  return ++made;
}

std::string digest_of(const ArrayView& dense) {
  return hal::digest(
      {static_cast<const char*>(dense.data()), byte_count(dense.shape(), dense.dtype())});
}

}  // namespace

struct Constant::Elements {
  std::string origin = std::to_string(next_serial());
  int steps = 0;  ///< The derivations that `make` repeats.
  std::function<Array()> make;
  std::mutex mutex;
  std::optional<Array> kept;
  std::atomic<bool> is_kept = false;
};

Constant::Constant(Array values) : Constant(values.dtype(), values.shape(), nullptr) {
  elements_->kept = std::move(values);
  elements_->is_kept = true;
}

Constant::Constant(DType dtype, Shape shape, std::function<Array()> make)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      elements_(std::make_shared<Elements>()) {
  elements_->make = std::move(make);
}

Constant Constant::derived(DType dtype, const Shape& shape, std::string_view how,
                           const std::vector<Constant>& sources,
                           const std::function<Array(const std::vector<Constant>&)>& compute) {
  Constant result(dtype, shape, [sources, compute] {
    std::vector<Constant> inputs;
    inputs.reserve(sources.size());
    for (const Constant& source : sources) inputs.push_back(source.loaded());
    return compute(inputs);
  });
  if (byte_count(shape, dtype) <= kSmallBytes) return result.loaded();
  std::string origin = fmt::format("{} {}", how, shape);
  int steps = 1;
  for (const Constant& source : sources) {
    origin += ", " + source.origin();
    steps += source.elements_->steps;
  }
  if (steps > kMostDeferredSteps) {
    result = result.loaded();
  } else {
    result.elements_->steps = steps;
  }
  result.elements_->origin = hal::digest(origin);
  return result;
}

Constant Constant::named_by_contents(Array values) {
  Constant result(std::move(values));
  result.elements_->origin = digest_of(result.view());
  return result;
}

Constant Constant::loaded() const {
  return elements_->is_kept ? *this : Constant(elements_->make()).reshaped(shape_);
}

const void* Constant::data() const {
  if (!elements_->is_kept) {
    const std::scoped_lock lock(elements_->mutex);
    if (!elements_->kept) elements_->kept = elements_->make();
    elements_->is_kept = true;
  }
  return engaged(elements_->kept).data();
}

Constant Constant::reshaped(const Shape& shape) const {
  Constant result = *this;
  result.shape_ = shape;
  result.size_ = element_count(shape);
  return result;
}

std::string Constant::origin() const {
  const bool is_small = byte_count(shape_, dtype_) <= kSmallBytes;
  return fmt::format("{} {} {}", to_string(dtype_), shape_,
                     is_small ? digest_of(view()) : elements_->origin);
}

}  // namespace sporkle::model
