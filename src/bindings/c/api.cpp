#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <deque>

#include "bindings/c/handles.hpp"

namespace {

using namespace sporkle;
using namespace sporkle::c;

// Of a fixed size, so that running out of memory can be reported.
thread_local std::array<char, 2048> last_error{};

std::optional<Tensor> tensor_if_any(const sporkle_tensor* handle) {
  return handle != nullptr ? std::optional(handle->tensor) : std::nullopt;
}

// A float32 output asks for float32 where the result would be float64.
DType dtype_asked(DType result, const sporkle_array* output) {
  const bool asks = result == DType::float64 && dtype_of(output, "output") == DType::float32;
  return asks ? DType::float32 : result;
}

void pop(sporkle_stream& stream, std::span<const sporkle_array> outputs) {
  std::optional<Stream::Result>& result = stream.unread;
  if (!result) result = stream.stream.next();
  if (!result) throw InputError("the stream has no batch under way");
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    const ArrayView& own = result->output_at(number);
    const DType dtype = dtype_asked(own.dtype(), &outputs[number]);
    const Destination place = destination_of(&outputs[number], own.shape(), dtype);
    if (dtype != own.dtype()) {
      place.fill_from(Array(own, dtype).data());
    } else if (number == 0) {
      result->read_into(place.data, place.bytes);
    } else {
      place.fill_from(own.data());
    }
  }
  result.reset();
}

std::vector<KernelArgument> kernel_arguments(const Kernel& kernel, const sporkle_argument* given,
                                             std::int32_t count) {
  std::vector<KernelArgument> arguments;
  for (const auto& [name, array, tensor, flags] : list_of(given, count, "list of arguments")) {
    KernelArgument& argument = arguments.emplace_back(&required(name, "argument's name"), false,
                                                      (flags & SPORKLE_ARGUMENT_REVERSED) != 0);
    if (flags > (SPORKLE_ARGUMENT_REVERSED | SPORKLE_ARGUMENT_READ_ONLY))
      throw InputError(fmt::format("this release has no argument flags {}", flags));
    constexpr auto kLowerCase = [](unsigned char letter) { return std::tolower(letter); };
    const auto writes_it = [&](const KernelInfo::Argument& dummy) {
      return dummy.intent != Intent::in &&
             std::ranges::equal(dummy.name, argument.name, {}, kLowerCase, kLowerCase);
    };
    if ((flags & SPORKLE_ARGUMENT_READ_ONLY) != 0 &&
        std::ranges::any_of(kernel.info().arguments, writes_it))
      throw InputError(
          fmt::format("the argument '{}' is written, so it must be given as a variable", name));
    if ((array == nullptr) == (tensor == nullptr))
      throw InputError(fmt::format("the argument '{}' needs either an array or a tensor", name));
    if (tensor != nullptr) argument.value = tensor->tensor;
    if (array != nullptr) argument.value = InPlace(view_of(array, "argument"));
  }
  return arguments;
}

}  // namespace

sporkle_status sporkle::c::report(sporkle_status status, const char* message) {
  std::strncpy(last_error.data(), message, last_error.size() - 1);
  return status;
}

const char* sporkle_last_error() {
  return last_error.data();
}

const char* sporkle_version() {
  return SPORKLE_VERSION;
}

sporkle_status sporkle_device_open(const char* name, sporkle_device** device) {
  return sporkle_device_open_with_threads(name, 0, device);
}

sporkle_status sporkle_device_open_with_threads(const char* name, int32_t threads,
                                                sporkle_device** device) {
  return create(device, [&] { return Device(&required(name, "device's name"), threads); });
}

void sporkle_device_free(sporkle_device* device) {
  delete device;
}

sporkle_status sporkle_device_describe(const sporkle_device* device, const char** id,
                                       const char** name) {
  return guarded([&] {
    const DeviceInfo& info = required(device, "device").device.info();
    if (id != nullptr) *id = info.id.c_str();
    if (name != nullptr) *name = info.name.c_str();
  });
}

sporkle_status sporkle_device_synchronize(const sporkle_device* device) {
  return guarded([&] { required(device, "device").device.synchronize(); });
}

sporkle_status sporkle_tensor_create(const sporkle_device* device, const sporkle_array* values,
                                     sporkle_tensor** tensor) {
  return create(tensor, [&] {
    const Device& on = required(device, "device").device;
    if (required(values, "array").data != nullptr) return on.tensor(view_of(values, "array"));
    return on.empty(shape_of(values, "array"), dtype_of(values, "array"));
  });
}

void sporkle_tensor_free(sporkle_tensor* tensor) {
  delete tensor;
}

sporkle_status sporkle_tensor_describe(const sporkle_tensor* tensor, sporkle_array* description) {
  return guarded([&] {
    const Tensor& own = required(tensor, "tensor").tensor;
    required(description, "description") = {nullptr, static_cast<std::int32_t>(own.dtype()),
                                            static_cast<std::int32_t>(own.shape().size()),
                                            own.shape().data(), nullptr};
  });
}

sporkle_status sporkle_tensor_write(sporkle_tensor* tensor, const sporkle_array* values) {
  return guarded([&] { required(tensor, "tensor").tensor.write(view_of(values, "array")); });
}

sporkle_status sporkle_tensor_read(const sporkle_tensor* tensor, const sporkle_array* output) {
  return guarded([&] {
    const Tensor& own = required(tensor, "tensor").tensor;
    const auto [data, bytes] = destination_of(output, own.shape(), own.dtype());
    own.read_into(data, bytes);
  });
}

sporkle_status sporkle_conv2d_create(const sporkle_device* device, const sporkle_array* weights,
                                     const sporkle_array* bias,
                                     const sporkle_conv2d_options* options, sporkle_conv2d** conv) {
  return create(conv, [&] {
    return Conv2d(required(device, "device").device, view_of(weights, "weights"),
                  view_if_any(bias, "bias"), options_of(options));
  });
}

void sporkle_conv2d_free(sporkle_conv2d* conv) {
  delete conv;
}

sporkle_status sporkle_conv2d_output_shape(const sporkle_conv2d* conv, const sporkle_array* input,
                                           int64_t* shape) {
  return guarded([&] {
    std::ranges::copy(required(conv, "convolution").conv.output_shape(shape_of(input, "input")),
                      &required(shape, "place for the shape"));
  });
}

sporkle_status sporkle_conv2d_run(const sporkle_conv2d* conv, const sporkle_array* input,
                                  const sporkle_array* residual, const sporkle_array* output) {
  return guarded([&] {
    const Conv2d& own = required(conv, "convolution").conv;
    const ArrayView values = view_of(input, "input");
    const bool keeps_dtype = values.dtype() == DType::float16 || values.dtype() == DType::float64;
    const auto [data, bytes] =
        destination_of(output, own.output_shape(values.shape()),
                       dtype_asked(keeps_dtype ? values.dtype() : DType::float32, output));
    own.run_into(data, bytes, values, view_if_any(residual, "residual"));
  });
}

sporkle_status sporkle_conv2d_run_tensors(const sporkle_conv2d* conv, const sporkle_tensor* input,
                                          const sporkle_tensor* residual, sporkle_tensor* output) {
  return guarded([&] {
    required(conv, "convolution")
        .conv.run_into(required(output, "output").tensor, required(input, "input").tensor,
                       tensor_if_any(residual));
  });
}

sporkle_status sporkle_conv2d_tune(sporkle_conv2d* conv, const sporkle_array* input,
                                   double seconds) {
  return guarded([&] {
    required(conv, "convolution")
        .conv.tune(shape_of(input, "input"), dtype_of(input, "input"), {.seconds = seconds});
  });
}

sporkle_status sporkle_gemm(const sporkle_device* device, const sporkle_array* a,
                            const sporkle_array* b, const sporkle_array* bias,
                            const sporkle_gemm_options* options, const sporkle_array* output) {
  return guarded([&] {
    std::deque<Array> narrowed;
    const auto operand = [&](const sporkle_array* matrix, std::string_view name) {
      const ArrayView view = view_of(matrix, name);
      const DType dtype = dtype_asked(view.dtype(), output);
      return dtype == view.dtype() ? view : narrowed.emplace_back(view, dtype).view();
    };
    const Array product =
        gemm(required(device, "device").device, operand(a, "matrix a"), operand(b, "matrix b"),
             view_if_any(bias, "bias"), options_of(options));
    destination_of(output, product.shape(), product.dtype()).fill_from(product.data());
  });
}

sporkle_status sporkle_gemm_tensors(const sporkle_tensor* a, const sporkle_tensor* b,
                                    const sporkle_tensor* bias, const sporkle_gemm_options* options,
                                    sporkle_tensor* output) {
  return guarded([&] {
    gemm_into(required(output, "output").tensor, required(a, "matrix a").tensor,
              required(b, "matrix b").tensor, tensor_if_any(bias), options_of(options));
  });
}

sporkle_status sporkle_gemm_tune(const sporkle_device* device, const sporkle_array* a,
                                 const sporkle_array* b, const sporkle_array* bias,
                                 const sporkle_gemm_options* options, double seconds) {
  return guarded([&] {
    tune_gemm(required(device, "device").device, view_of(a, "matrix a"), view_of(b, "matrix b"),
              view_if_any(bias, "bias"), options_of(options), {.seconds = seconds});
  });
}

sporkle_status sporkle_stream_create(const sporkle_conv2d* conv,
                                     const sporkle_device* const* devices, int32_t device_count,
                                     int32_t depth, sporkle_stream** stream) {
  return create(stream, [&] {
    return required(conv, "convolution").conv.stream(stream_options(devices, device_count, depth));
  });
}

void sporkle_stream_free(sporkle_stream* stream) {
  delete stream;
}

sporkle_status sporkle_stream_has_room(sporkle_stream* stream, int32_t* has_room) {
  return guarded([&] {
    required(has_room, "place for the answer") =
        !required(stream, "stream").unread && stream->stream.has_room() ? 1 : 0;
  });
}

sporkle_status sporkle_stream_push(sporkle_stream* stream, const sporkle_array* batch) {
  return guarded([&] {
    if (!required(stream, "stream").stream.has_room())
      throw InputError("the stream is full; pop a result first");
    stream->stream.push(view_of(batch, "batch"));
  });
}

sporkle_status sporkle_stream_pop(sporkle_stream* stream, const sporkle_array* output) {
  return guarded([&] { pop(required(stream, "stream"), {&required(output, "output"), 1}); });
}

sporkle_status sporkle_stream_pop_outputs(sporkle_stream* stream, const sporkle_array* outputs,
                                          int32_t count) {
  return guarded(
      [&] { pop(required(stream, "stream"), list_of(outputs, count, "list of outputs")); });
}

sporkle_status sporkle_kernel_load(const sporkle_device* device, const char* path, const char* name,
                                   uint32_t flags, sporkle_kernel** kernel) {
  return create(kernel, [&] {
    if (flags > SPORKLE_KERNEL_UNCHECKED)
      throw InputError(fmt::format("this release has no kernel flags {}", flags));
    return Kernel(required(device, "device").device, &required(path, "path"),
                  &required(name, "kernel's name"),
                  {.is_checked = flags != SPORKLE_KERNEL_UNCHECKED});
  });
}

void sporkle_kernel_free(sporkle_kernel* kernel) {
  delete kernel;
}

sporkle_status sporkle_kernel_run(const sporkle_kernel* kernel, const sporkle_argument* arguments,
                                  int32_t count) {
  return guarded([&] {
    required(kernel, "kernel")
        .kernel(kernel_arguments(required(kernel, "kernel").kernel, arguments, count));
  });
}

sporkle_status sporkle_kernel_tune(sporkle_kernel* kernel, const sporkle_argument* arguments,
                                   int32_t count, double seconds) {
  return guarded([&] {
    required(kernel, "kernel")
        .kernel.tune(kernel_arguments(required(kernel, "kernel").kernel, arguments, count),
                     {.seconds = seconds});
  });
}

sporkle_status sporkle_kernel_stream(const sporkle_kernel* kernel, const sporkle_argument* fixed,
                                     int32_t count, const sporkle_device* const* devices,
                                     int32_t device_count, int32_t depth, sporkle_stream** stream) {
  return create(stream, [&] {
    return required(kernel, "kernel")
        .kernel.stream(kernel_arguments(required(kernel, "kernel").kernel, fixed, count),
                       stream_options(devices, device_count, depth));
  });
}
