// From a graph to a schedule. passes.cpp lists the passes in order.
#pragma once

#include <set>
#include <string>

#include "core/math.hpp"
#include "graph/builder.hpp"
#include "graph/schedule.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::model {

/// Those that may be skipped.
std::vector<std::string> optional_passes();
/// Throws InputError if the options name another, or a dtype that cannot be stored.
void require_valid(const ModelOptions& options);

bool runs_pass(const ModelOptions& options, std::string_view pass);

Schedule optimise(Graph graph, const ModelOptions& options);

/// Unless it `folds_weights`, it leaves real tensors of several axes to the device.
Folder constant_folder(Budget& budget, bool folds_weights);

/// `replace` may add nodes that end in a value, which then takes the place of the node's result.
void replace_nodes(Graph& graph,
                   const std::function<std::optional<Id>(Builder&, const Node&)>& replace);

/// A view or a max pool between a conversion from codes and its inverse needs neither.
void move_codes(Graph& graph);
/// Lengthens the input channels of each integer layer to whole words.
void pad_channels(Graph& graph);
/// Completes each integer layer. If it `fuses`, that is with as much as it can take over of what
/// follows the layer.
void requantise_layers(Graph& graph, bool fuses);
/// Finds the activations that exporters spell out, such as x * sigmoid(x).
void name_activations(Graph& graph);
/// Finds the normalisations and the softmaxes that exporters spell out.
void name_composites(Graph& graph);
/// Finds the attention that exporters spell out.
void fuse_attention(Graph& graph);
void decompose_attention(Graph& graph);
/// Gives each group norm its scale, bias and activation, on an image whose channels alone are
/// split.
void split_group_norms(Graph& graph);
/// Takes the concatenation out of a rotary embedding, so that it can be one chain.
void split_rotations(Graph& graph);
/// Takes apart the composite nodes whose rows are long, or would not be dense in that layout.
/// Without a layout, it takes all apart.
void decompose_composites(Graph& graph, std::optional<Layout> layout);
/// A constant scale or shift for each channel goes into the convolution before it.
void fold_batch_norm(Graph& graph, std::optional<DType> storage);
/// Zero padding before a convolution, and a residual and an activation after it, go into it.
void fuse_convolutions(Graph& graph);
void fuse_chains(Graph& graph);
/// The most that a pass lets a layer's weights grow to, since they are in memory at once while they
/// are packed.
constexpr std::size_t kMostFusedWeightBytes = 64 * kMiB;
/// A convolution of repeated pixels becomes one of the pixels themselves, with fewer taps and a
/// shuffle.
void fuse_upsampling(Graph& graph);
/// Views of a convolution's result go into it, where that spares a copy or lets more be fused.
void absorb_views(Graph& graph, Layout layout);
/// Several moves of one tensor's rows become one, and go before a product that a sum follows.
void gather_rows(Graph& graph);

// These three follow choose_storage, and keep each value's dtype.

/// A chain after a convolution goes into it.
void fuse_tails(Graph& graph);
/// Convolutions of one input become one.
void merge_siblings(Graph& graph, Layout layout);
/// What is left of upsampling by repetition becomes one copy for both axes.
void broadcast_upsampling(Graph& graph);

/// Moves each node that depends only on constants down to its first reader, so that dequantised
/// weights take memory one layer at a time.
void delay_weights(Graph& graph);
/// For each value, whether the model's constants and functions may take it out of the range in
/// which float16 is precise. Inputs, and what convolutions make of values in that range, are taken
/// to be in it.
std::vector<bool> find_wide_values(const Graph& graph);
/// Stores what convolutions read and write as `dtype`, or else as the model's own. Wide values,
/// statistics and what only other arithmetic reads stay float32.
void choose_storage(Graph& graph, std::optional<DType> dtype);

/// Keeps images in one layout, and copies only what an operation cannot read where it lies.
Schedule assign_layouts(const Graph& graph, Layout layout, Precision precision);
/// The results of the composite nodes whose inputs that would have to copy.
std::set<Id> find_scattered_rows(const Graph& graph, Layout layout);
/// Gives each temporary a buffer; if it `reuses` them, one whose other tenants never meet it.
void plan_memory(Schedule& schedule, bool reuses);

}  // namespace sporkle::model
