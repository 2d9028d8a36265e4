#include "sporkle/amd.hpp"

#include "api/options.hpp"
#include "backends/amd/decode/decode.hpp"
#include "backends/amd/selftest.hpp"
#include "io/file.hpp"
#include "ops/conv/operation.hpp"
#include "tune/trial.hpp"

namespace sporkle {
namespace {

// Padded, strided and grouped, with partial tiles, in each configuration that there is.
void convolve_and_check(const hal::Adapter& adapter) {
  const conv::Operation operation(
      {.batch = 2,
       .groups = 2,
       .channels = 5,
       .filters = 19,
       .y = {.input = 17, .output = 9, .kernel = 3, .stride = 2, .pad = 1},
       .x = {.input = 15, .output = 15, .kernel = 3, .pad = 1},
       .bias_dtype = DType::float32});
  hal::Runtime runtime(adapter);
  ThreadPool threads(1);
  tuning::Trial trial(runtime, operation, threads);
  for (const plan::Proposal& proposal : operation.proposals(adapter.capabilities)) {
    for (const plan::Candidate& candidate : proposal.candidates) {
      if (const Check check = trial.check(candidate); !check.passed()) {
        fail<DeviceError>("{} has the error {:.1e}, and {} outputs that are not finite",
                          candidate.describe().configuration, check.error,
                          check.non_finite_outputs);
      }
    }
  }
}

}  // namespace

AmdSelftest run_amd_selftest(const ContextOptions& options,
                             const std::function<void(const AmdSelftest::Step&)>& on_step) {
  return amd::run_selftest(amd::Driver::of_this_process(), detail::resolve(options),
                           {.patience_seconds = 10}, {on_step, convolve_and_check});
}

AmdDump decode_amd_dump(const std::filesystem::path& path) {
  const std::string bytes = io::read_bytes(path, amd::kMostDumpBytes);
  return io::about(path, [&] { return amd::decode(bytes); });
}

}  // namespace sporkle
