// Compiles the untuned choices for layers and models with the only Vulkan driver that it can find,
// which needs no card. check_drivers.py writes its request, and reads a line for each job.
#include <fmt/format.h>

#include <cstdio>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>
#include <sporkle/sporkle.hpp>

#include "backends/vulkan/backend.hpp"
#include "core/error.hpp"
#include "core/shape.hpp"
#include "dry_run.hpp"
#include "ops/conv/operation.hpp"
#include "ops/conv/validate.hpp"
#include "runtime/context.hpp"
#include "tune/kernel_table.hpp"
#include "tune/probe/rating.hpp"
#include "tune/shortlist.hpp"

namespace {

using namespace sporkle;
using nlohmann::json;

// Nothing can be measured under a shim, so the chip's published figures stand in.
void rate(hal::Adapter& adapter, const json& chip) {
  const auto billions = [&](const char* name) { return chip.at(name).get<double>() * 1e9; };
  probing::set_cores(adapter.capabilities.machine, chip.at("cores"));
  probing::apply({.flops = billions("gflops"),
                  .bytes_per_second = billions("gbs"),
                  .matrix_flops = billions("matrix_gflops"),
                  .cores = chip.at("cores")},
                 adapter.info, adapter.capabilities);
}

void run_on_zeros(const Model& model, const json& shapes) {
  std::vector<Array> zeros;
  ModelInputs inputs;
  for (const ModelPort& port : model.inputs()) {
    Array& array = zeros.emplace_back(shapes.at(port.name).get<Shape>(), port.dtype);
    std::memset(array.data(), 0, byte_count(array.shape(), array.dtype()));
    inputs.emplace(port.name, array.view());
  }
  static_cast<void>(model.run(inputs));
}

/// One driver, and the jobs that it is given.
class Inspector {
 public:
  explicit Inspector(const json& request) {
    const Warn warn = [](std::string_view message) { fmt::print(stderr, "{}\n", message); };
    const hal::Options options{.cache = std::make_shared<hal::DiskCache>(
                                   request.at("cache").get<std::string>(), warn, 4096 * kMiB)};
    adapter_ = testing::dry_run(vulkan::backend().discover(options).front(), options.cache, log_);
    if (!adapter_.info.unusable_reason.empty()) fail("{}", adapter_.info.unusable_reason);
    adapter_.info.id = "vulkan:0";
    rate(adapter_, request.at("chip"));
    context_ = std::make_unique<detail::ContextState>(std::vector<hal::Backend>(), options, warn);
    device_ = context_->open(adapter_);
  }

  void inspect_suite(const json& job) {
    for (BenchLayer& layer : load_suite(job.at("suite").get<std::string>())) {
      if (layer.name.find(job.at("layer").get<std::string>()) == std::string::npos) continue;
      layer.input.front() = job.at("batch");
      layer.dtype = parse_dtype(job.at("dtype").get<std::string>());
      layer.options.precision = parse_precision(job.at("precision").get<std::string>());
      layer.options.layout = parse_layout(job.at("layout").get<std::string>());
      if (fits(layer)) inspect_layer(job, layer);
    }
  }

  void inspect_model(const json& job) {
    const Model model(engaged(device_), job.at("model").get<std::string>(),
                      {.precision = parse_precision(job.at("precision").get<std::string>()),
                       .dtype = parse_dtype(job.at("dtype").get<std::string>())});
    run_on_zeros(model, job.at("inputs"));
    report(job, "", "");
    if (!job.contains("later_inputs")) return;
    run_on_zeros(model, job.at("later_inputs"));
    report(job, "", "", plan::Sizes::parameters);
  }

 private:
  // Others go through in pieces, which are layers like the rest.
  [[nodiscard]] bool fits(const BenchLayer& layer) const {
    const conv::Problem problem = conv::validate_layer(layer);
    return problem.image_bytes() <= static_cast<double>(adapter_.capabilities.max_buffer_bytes);
  }

  void inspect_layer(const json& job, const BenchLayer& layer) {
    const conv::Operation operation(conv::validate_layer(layer));
    const std::string algorithm = job.at("algorithm");
    if (!job.at("every")) {
      launch(job, layer, operation, state().tuner.choose(operation, algorithm).candidate);
      if (layer.input.front() == 1) inspect_later_sizes(job, layer);
      return;
    }
    std::set<std::string> tiles;
    for (const plan::Candidate& candidate :
         tuning::ranked(operation.proposals(adapter_.capabilities), algorithm, "conv2d", "it")) {
      plan::Candidate tile = candidate;
      std::erase_if(tile.configuration.parameters,
                    [](const auto& parameter) { return parameter.name == "splits"; });
      if (tiles.insert(tile.describe().configuration).second)
        launch(job, layer, operation, candidate);
    }
  }

  // Between them, these batches use about all of the size-free kernels that a layer selects.
  void inspect_later_sizes(const json& job, BenchLayer layer) {
    tuning::KernelTable table(state().tuner, job.at("algorithm"));
    table.bind(conv::Operation(conv::validate_layer(layer)), plan::Sizes::constants);
    for (const std::int64_t batch : {2, 3, 4, 8, 32}) {
      layer.input.front() = batch;
      if (!fits(layer)) break;
      log(table.bind(conv::Operation(conv::validate_layer(layer)), plan::Sizes::parameters).recipe);
    }
    report(job, layer.name, "batches of 2 to 32", plan::Sizes::parameters);
  }

  void log(const plan::Recipe& recipe) {
    for (const auto* const steps : {&recipe.pack, &recipe.run}) {
      for (const plan::Step& step : *steps)
        log_.add(testing::kernel_of(*state().runtime.compile(step.source)));
    }
  }

  void launch(const json& job, const BenchLayer& layer, const plan::Operation& operation,
              const plan::Candidate& candidate) {
    const plan::Recipe recipe = operation.recipe(candidate, adapter_.capabilities);
    log(recipe);
    const std::int64_t registers =
        std::ranges::max(recipe.run, {}, &plan::Step::registers).registers;
    const Choice choice = candidate.describe();
    report(job, layer.name,
           fmt::format("{} {}; {} registers and {:.0f} us predicted", choice.algorithm,
                       choice.configuration, registers, candidate.predicted_seconds * 1e6));
  }

  void report(const json& job, std::string_view layer, std::string_view choice,
              plan::Sizes sizes = plan::Sizes::constants) {
    json kernels = json::array();
    for (const testing::Compiled& kernel : log_.take()) {
      kernels.push_back({{"shader", kernel.source.shader->name},
                         {"digest", kernel.digest},
                         {"instructions", kernel.statistics.instructions},
                         {"spills", kernel.statistics.spills},
                         {"private_bytes", kernel.statistics.private_bytes},
                         {"seconds", kernel.seconds},
                         {"is_chosen", kernel.was_launched}});
    }
    const json line{{"device", adapter_.info.name},
                    {"driver", adapter_.info.driver},
                    {"job", job.at("name")},
                    {"layer", layer},
                    {"choice", choice},
                    {"kernels", kernels},
                    {"is_later", sizes == plan::Sizes::parameters}};
    std::cout << line << '\n' << std::flush;
  }

  detail::DeviceState& state() { return detail::Access::state(engaged(device_)); }

  testing::Logbook log_;
  hal::Adapter adapter_;
  std::unique_ptr<detail::ContextState> context_;
  std::optional<Device> device_;
};

}  // namespace

int main() {
  try {
    const json request = json::parse(std::cin);
    Inspector inspector(request);
    for (const json& job : request.at("jobs")) {
      if (job.contains("suite")) {
        inspector.inspect_suite(job);
      } else {
        inspector.inspect_model(job);
      }
    }
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 1;
  }
}
