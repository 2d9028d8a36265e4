#include "graph/passes/passes.hpp"

#include <algorithm>

#include "core/elements.hpp"

namespace sporkle::model {

std::vector<std::string> optional_passes() {
  return {"fold-constants", "name-activations", "fuse-rows",
          "fuse-attention", "fold-batch-norm",  "fuse-convolutions",
          "fuse-chains",    "channels-last",    "reuse-memory"};
}

void require_valid(const ModelOptions& options) {
  if (options.dtype && !is_storage(*options.dtype))
    fail("a model's dtype is float32 or float16; got {}", to_string(*options.dtype));
  for (const std::string& name : options.skip_passes) {
    if (std::ranges::count(optional_passes(), name) == 0)
      fail("a pass to skip is one of {}; got '{}'", fmt::join(optional_passes(), ", "), name);
  }
}

bool runs_pass(const ModelOptions& options, std::string_view pass) {
  ensure(std::ranges::count(optional_passes(), pass) == 1, "every optional pass is listed");
  return std::ranges::count(options.skip_passes, pass) == 0;
}

Schedule optimise(Graph graph, const ModelOptions& options) {
  const auto runs = [&](std::string_view pass) { return runs_pass(options, pass); };
  const auto rewrite = [&](std::string_view name, auto pass, auto... arguments) {
    if (runs(name)) pass(graph, arguments...);
    graph.sweep();
  };
  const Layout layout = runs("channels-last") ? Layout::nhwc : Layout::nchw;
  if (std::ranges::any_of(graph.values, is_code, &Value::dtype)) {
    rewrite("fuse-convolutions", move_codes);
    pad_channels(graph);
    requantise_layers(graph, runs("fuse-convolutions"));
  }
  rewrite("name-activations", name_activations);
  rewrite("fuse-chains", split_rotations);
  rewrite("fuse-rows", name_composites);
  rewrite("fuse-rows", split_group_norms);
  runs("fuse-attention") ? fuse_attention(graph) : decompose_attention(graph);
  graph.require_storable();
  decompose_composites(graph, runs("fuse-rows") ? std::optional(layout) : std::nullopt);
  if (layout == Layout::nhwc) rewrite("fuse-convolutions", fuse_upsampling);
  // A product's bias comes before the views, and a scale may come after them.
  for (int round = 0; round < 2; ++round) {
    rewrite("fuse-convolutions", absorb_views, layout);
    rewrite("fold-batch-norm", fold_batch_norm, options.dtype);
  }
  rewrite("fuse-convolutions", gather_rows);
  rewrite("fuse-convolutions", fuse_convolutions);
  rewrite("fuse-convolutions", absorb_views, layout);  // A shuffle may follow the activation.
  rewrite("fuse-chains", fuse_chains);
  choose_storage(graph, options.dtype);
  rewrite("fuse-convolutions", fuse_tails);
  rewrite("fuse-convolutions", merge_siblings, layout);
  rewrite("fuse-convolutions", broadcast_upsampling);
  delay_weights(graph);
  Schedule schedule = assign_layouts(graph, layout, options.precision);
  plan_memory(schedule, runs("reuse-memory"));
  return schedule;
}

}  // namespace sporkle::model
