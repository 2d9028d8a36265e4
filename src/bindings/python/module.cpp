// sporkle._core: the C++ API, one to one. The package's Python makes it natural, and _core.pyi has
// its types.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/arrays.hpp"
#include "bindings/python/gil.hpp"
#include "bindings/python/operators.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using Pair = std::array<std::int64_t, 2>;

std::optional<Tensor> tensor_if_any(Held<Tensor>* tensor) {
  return tensor != nullptr ? std::optional(**tensor) : std::nullopt;
}

nb::dict describe(const DeviceInfo& info) {
  nb::dict fields;
  fields["id"] = info.id;
  fields["name"] = info.name;
  fields["kind"] = to_string(info.kind);
  fields["driver"] = info.driver;
  fields["memory_bytes"] = info.memory_bytes;
  return fields;
}

void bind_errors(nb::module_& module) {
  nb::exception<Error>(module, "DeviceError", PyExc_RuntimeError).attr("__module__") = "sporkle";
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      PyErr_Format(PyExc_ValueError, "%s", error.what());
    } catch (const OutOfMemoryError& error) {
      PyErr_Format(PyExc_MemoryError, "%s", error.what());
    }
  });
}

void bind_context(nb::module_& module) {
  using Self = Held<Context>;
  nb::class_<Self>(module, "Context")
      .def("__init__",
           [](Self* self, int threads) {
             new (self) Self(Context({.threads = threads, .on_warning = queue_warning}));
           })
      .def("device",
           [](Self& self, const std::string& name) -> Held<Device> {
             return work([&] { return self->device(name); });
           })
      .def("devices", [](Self& self) {
        nb::list usable;
        for (const BackendInfo& backend : work([&] { return self->backends(); })) {
          for (const DeviceInfo& info : backend.devices) {
            if (info.unusable_reason.empty()) usable.append(describe(info));
          }
        }
        return usable;
      });
}

void bind_device(nb::module_& module) {
  using Self = Held<Device>;
  nb::class_<Self>(module, "Device")
      .def("info", [](Self& self) { return describe(work([&] { return self->info(); })); })
      .def("threads", [](Self& self) { return work([&] { return self->threads(); }); })
      .def("tensor",
           [](Self& self, const Input& values) -> Held<Tensor> {
             return work([&] { return self->tensor(view_of(values)); });
           })
      .def("empty",
           [](Self& self, const Shape& shape, std::string_view dtype) -> Held<Tensor> {
             return work([&] { return self->empty(shape, parse_dtype(dtype)); });
           })
      .def("synchronize", [](Self& self) { work([&] { self->synchronize(); }); });
}

void bind_tensor(nb::module_& module) {
  using Self = Held<Tensor>;
  nb::class_<Self>(module, "Tensor")
      .def("shape", [](Self& self) { return self->shape(); })
      .def("dtype", [](Self& self) { return to_string(self->dtype()); })
      .def("device", [](Self& self) { return work([&] { return self->device().info().id; }); })
      .def("threads", [](Self& self) { return work([&] { return self->device().threads(); }); })
      .def("ready", [](Self& self) { return work([&] { return self->ready(); }); })
      .def("wait", [](Self& self) { work([&] { self->wait(); }); })
      .def("read", [](Self& self) { return to_numpy(work([&] { return self->read(); })); })
      .def("write",
           [](Self& self, const Input& values) { work([&] { self->write(view_of(values)); }); });
}

void bind_conv_options(nb::module_& module) {
  nb::class_<Conv2dOptions>(module, "Conv2dOptions")
      .def(
          "__init__",
          [](Conv2dOptions* self, Pair stride, std::optional<std::array<std::int64_t, 4>> padding,
             Pair dilation, std::int64_t groups, std::string_view activation,
             std::string_view layout, std::string_view precision) {
            new (self) Conv2dOptions{
                .stride = {stride[0], stride[1]},
                .padding = padding ? std::make_from_tuple<Padding>(*padding) : Padding::same(),
                .dilation = {dilation[0], dilation[1]},
                .groups = groups,
                .activation = parse_activation(activation),
                .layout = parse_layout(layout),
                .precision = parse_precision(precision)};
          },
          "stride"_a, "padding"_a.none(), "dilation"_a, "groups"_a, "activation"_a, "layout"_a,
          "precision"_a);
}

nb::dict tune(Held<Conv2d>& conv, const Shape& shape, std::string_view dtype, double seconds) {
  return run_tuner(seconds, [&](const TuneOptions& options) {
    return conv->tune(shape, parse_dtype(dtype), options);
  });
}

nb::dict explain(Held<Conv2d>& conv, const Shape& shape, std::string_view dtype) {
  const Explanation explanation = work([&] { return conv->explain(shape, parse_dtype(dtype)); });
  nb::dict fields;
  fields["device"] = explanation.device;
  fields["algorithm"] = explanation.choice.algorithm;
  fields["configuration"] = explanation.choice.configuration;
  fields["tuned"] = explanation.tuned;
  fields["reason"] = explanation.reason;
  return fields;
}

Held<OpenStream> open_stream(Held<Conv2d>& conv, const std::vector<Held<Device>*>& devices,
                             int depth) {
  return work([&] { return OpenStream{conv->stream(stream_options(devices, depth))}; });
}

void bind_conv(nb::module_& module) {
  using Self = Held<Conv2d>;
  nb::class_<Self>(module, "Conv2d")
      .def(
          "__init__",
          [](Self* self, Held<Device>& device, const Input& weights, const Input& bias,
             const Conv2dOptions& options) {
            new (self) Self(work(
                [&] { return Conv2d(*device, view_of(weights), view_if_any(bias), options); }));
          },
          "device"_a, "weights"_a, "bias"_a.none(), "options"_a)
      .def(
          "run",
          [](Self& self, const Input& input, const Input& residual) {
            return to_numpy(work([&] { return (*self)(view_of(input), view_if_any(residual)); }));
          },
          "input"_a, "residual"_a.none())
      .def(
          "run_into",
          [](Self& self, const Output& output, const Input& input, const Input& residual) {
            work([&] {
              self->run_into(output.data(), output.nbytes(), view_of(input), view_if_any(residual));
            });
          },
          "output"_a.noconvert(), "input"_a, "residual"_a.none())
      .def(
          "run_tensors",
          [](Self& self, Held<Tensor>& input, Held<Tensor>* residual) -> Held<Tensor> {
            return work([&] { return (*self)(*input, tensor_if_any(residual)); });
          },
          "input"_a, "residual"_a.none())
      .def(
          "run_tensors_into",
          [](Self& self, Held<Tensor>& output, Held<Tensor>& input, Held<Tensor>* residual) {
            work([&] { self->run_into(*output, *input, tensor_if_any(residual)); });
          },
          "output"_a, "input"_a, "residual"_a.none())
      .def("output_shape",
           [](Self& self, const Shape& shape) {
             return work([&] { return self->output_shape(shape); });
           })
      .def("weights", [](Self& self) { return to_numpy(work([&] { return self->weights(); })); })
      .def("bias",
           [](Self& self) {
             std::optional<Array> bias = work([&] { return self->bias(); });
             return bias ? std::optional(to_numpy(std::move(*bias))) : std::nullopt;
           })
      .def("tune", tune)
      .def("explain", explain)
      .def("stream", open_stream);

  module.def(
      "conv2d",
      [](Held<Device>& device, const Input& input, const Input& weights, const Input& bias,
         const Conv2dOptions& options) {
        return to_numpy(work([&] {
          return conv2d(*device, view_of(input), view_of(weights), view_if_any(bias), options);
        }));
      },
      "device"_a, "input"_a, "weights"_a, "bias"_a.none(), "options"_a);
}

void bind_stream(nb::module_& module) {
  using Self = Held<OpenStream>;
  nb::class_<Self>(module, "Stream")
      .def("has_room", [](Self& self) { return work([&] { return self->stream.has_room(); }); })
      .def("push",
           [](Self& self, const Input& batch) { work([&] { self->stream.push(view_of(batch)); }); })
      .def("pop", [](Self& self) {
        const auto read_all = [&] {
          if (!self->unread) self->unread = self->stream.next();
          if (!self->unread) throw InternalError("the stream has no batch under way");
          std::vector<Array> outputs;
          while (outputs.size() < self->unread->output_count())
            outputs.push_back(self->unread->read_at(outputs.size()));
          self->unread.reset();
          return outputs;
        };
        nb::list outputs;
        for (Array& output : work(read_all)) outputs.append(to_numpy(std::move(output)));
        return outputs;
      });
}

void bind_gemm(nb::module_& module) {
  nb::class_<GemmOptions>(module, "GemmOptions")
      .def("__init__", [](GemmOptions* self, bool transpose_a, bool transpose_b,
                          std::string_view activation, std::string_view precision) {
        new (self) GemmOptions{transpose_a, transpose_b, parse_activation(activation),
                               parse_precision(precision)};
      });
  module.def(
      "gemm",
      [](Held<Device>& device, const Input& a, const Input& b, const Input& bias,
         const GemmOptions& options) {
        return to_numpy(work(
            [&] { return gemm(*device, view_of(a), view_of(b), view_if_any(bias), options); }));
      },
      "device"_a, "a"_a, "b"_a, "bias"_a.none(), "options"_a);
  module.def(
      "gemm_tensors",
      [](Held<Tensor>& a, Held<Tensor>& b, Held<Tensor>* bias,
         const GemmOptions& options) -> Held<Tensor> {
        return work([&] { return gemm(*a, *b, tensor_if_any(bias), options); });
      },
      "a"_a, "b"_a, "bias"_a.none(), "options"_a);
  module.def(
      "tune_gemm",
      [](Held<Device>& device, const Input& a, const Input& b, const Input& bias,
         const GemmOptions& options, double seconds) {
        return run_tuner(seconds, [&](const TuneOptions& tuning) {
          return tune_gemm(*device, view_of(a), view_of(b), view_if_any(bias), options, tuning);
        });
      },
      "device"_a, "a"_a, "b"_a, "bias"_a.none(), "options"_a, "seconds"_a);
  module.def(
      "tune_gemm_tensors",
      [](Held<Tensor>& a, Held<Tensor>& b, Held<Tensor>* bias, const GemmOptions& options,
         double seconds) {
        return run_tuner(seconds, [&](const TuneOptions& tuning) {
          return tune_gemm(*a, *b, tensor_if_any(bias), options, tuning);
        });
      },
      "a"_a, "b"_a, "bias"_a.none(), "options"_a, "seconds"_a);
}

}  // namespace

// NOLINTNEXTLINE: nanobind's macro.
NB_MODULE(_core, module) {
  nb::set_leak_warnings(false);  // A daemon thread's objects are never destroyed.
  guard_exit_and_fork();
  import_numpy();
  module.attr("version") = version();
  bind_errors(module);
  bind_context(module);
  bind_device(module);
  bind_tensor(module);
  bind_conv_options(module);
  bind_conv(module);
  bind_stream(module);
  bind_gemm(module);
  bind_kernels(module);
  bind_models(module);
}

}  // namespace sporkle::python
