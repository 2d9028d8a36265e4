#include "runtime/model/weights.hpp"

#include "core/shape.hpp"

namespace sporkle::model {
namespace {

// The CPU reads a constant where it lies.
struct HostConstant {
  explicit HostConstant(Constant loaded)
      : values(std::move(loaded)),
        buffer(byte_count(values.shape(), values.dtype()),
               const_cast<void*>(values.view().data())) {}

  Constant values;
  hal::Buffer buffer;
};

}  // namespace

Weights::Buffer Weights::upload(const Constant& values, DType dtype, hal::Lifetime lifetime) {
  const auto allocate = [&] {
    return runtime_.allocate(byte_count(values.shape(), dtype), "a model's weights", lifetime);
  };
  if (runtime_.capabilities().only_compiles) return allocate();
  const Constant loaded = runtime_.retrying([&] { return values.loaded(); });
  if (runtime_.capabilities().is_host && dtype == values.dtype()) {
    const auto host = std::make_shared<const HostConstant>(loaded);
    return {host, &host->buffer};
  }
  hal::Lease buffer = allocate();
  runtime_.write(*buffer, loaded.view(), dtype);
  return buffer;
}

Weights::Buffer Weights::plain(const Constant& values, DType dtype) {
  return shared_.find_or_make(fmt::format("{} as {}", values.origin(), to_string(dtype)),
                              [&] { return upload(values, dtype, hal::Lifetime::lasting); });
}

Weights::Buffer Weights::packed(const Constant& filters, const Constant& bias, DType dtype,
                                std::int64_t groups, const plan::Recipe& recipe) {
  const std::string key = fmt::format("{} and {} as {} in {} groups: {}", filters.origin(),
                                      bias.origin(), to_string(dtype), groups, recipe.packing);
  return shared_.find_or_make(key, [&] {
    const Buffer plain_filters = upload(filters, dtype, hal::Lifetime::brief);
    const Buffer plain_bias = upload(bias, bias.dtype(), hal::Lifetime::brief);
    return detail::pack_weights(runtime_, recipe, *plain_filters, plain_bias.get());
  });
}

}  // namespace sporkle::model
