#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tuple>

#include "bindings/python/arrays.hpp"
#include "bindings/python/operators.hpp"

namespace sporkle::python {
namespace {

namespace nb = nanobind;

// Each has its name, its value, and whether it is in place or, for a tensor, reversed.
using HostArguments = std::vector<std::tuple<std::string, Input, bool>>;
using TensorArguments = std::vector<std::tuple<std::string, Held<Tensor>*, bool>>;

std::vector<KernelArgument> arguments_of(const HostArguments& arrays,
                                         const TensorArguments& tensors) {
  std::vector<KernelArgument> arguments;
  for (const auto& [name, array, is_in_place] : arrays) {
    arguments.push_back({name, view_of(array)});
    if (is_in_place) arguments.back().value = InPlace(view_of(array));
  }
  for (const auto& [name, tensor, is_reversed] : tensors)
    arguments.push_back({name, **tensor, is_reversed});
  return arguments;
}

nb::list signature(Held<Kernel>& kernel) {
  nb::list arguments;
  for (const auto& [name, dtype, rank, intent] : kernel->info().arguments)
    arguments.append(nb::make_tuple(name, to_string(dtype), rank, to_string(intent)));
  return arguments;
}

nb::dict call_kernel(Held<Kernel>& kernel, const HostArguments& arrays,
                     const TensorArguments& tensors) {
  KernelResults results =
      work([&] { return (*kernel)(arguments_of(arrays, tensors)); }, Restart::never);
  nb::dict values;
  for (auto& [name, array] : results.arrays) values[name.c_str()] = to_numpy(std::move(array));
  for (auto& [name, tensor] : results.tensors)
    values[name.c_str()] = Held<Tensor>(std::move(tensor));
  return values;
}

}  // namespace

void bind_kernels(nb::module_& module) {
  nb::class_<Held<Kernel>>(module, "Kernel")
      .def("__init__",
           [](Held<Kernel>* self, Held<Device>& device, const nb::bytes& source,
              std::string_view name, bool is_checked, std::string_view file) {
             const std::string_view text(source.c_str(), source.size());
             new (self) Held<Kernel>(work(
                 [&] { return Kernel::from_source(*device, text, name, {is_checked}, file); }));
           })
      .def("signature", signature)
      .def("call", call_kernel)
      .def("tune",
           [](Held<Kernel>& self, const HostArguments& arrays, const TensorArguments& tensors,
              double seconds) {
             return run_tuner(seconds, [&](const TuneOptions& options) {
               return self->tune(arguments_of(arrays, tensors), options);
             });
           })
      .def("stream",
           [](Held<Kernel>& self, const HostArguments& arrays, const TensorArguments& tensors,
              const std::vector<Held<Device>*>& devices, int depth) -> Held<OpenStream> {
             return work([&] {
               return OpenStream{
                   self->stream(arguments_of(arrays, tensors), stream_options(devices, depth))};
             });
           });

  nb::class_<Held<Shader>>(module, "Shader")
      .def("__init__",
           [](Held<Shader>* self, Held<Device>& device, const nb::bytes& path) {
             const std::string name(path.c_str(), path.size());
             new (self) Held<Shader>(work([&] { return Shader(*device, name); }));
           })
      .def("run", [](Held<Shader>& self, const std::array<std::int64_t, 3>& groups,
                     const std::vector<Held<Tensor>*>& held) {
        work(
            [&] {
              std::vector<Tensor> tensors;
              tensors.reserve(held.size());
              for (Held<Tensor>* const tensor : held) tensors.push_back(**tensor);
              self->run(groups, tensors);
            },
            Restart::never);
      });
}

}  // namespace sporkle::python
