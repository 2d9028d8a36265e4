// From a network and its inputs' shapes to a schedule. passes.cpp lists the passes in order.
#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>

#include "model/network.hpp"
#include "model/operators/builder.hpp"
#include "model/schedule.hpp"
#include "sporkle/model_info.hpp"

namespace sporkle::model {

/// Every input, by name: its shape or, if it is to be a constant, its values.
using Signature = std::map<std::string, std::variant<Shape, Constant>>;

/// Those that may be skipped.
std::vector<std::string> optional_passes();
/// Throws InputError if the options name another, or a dtype that cannot be stored.
void require_valid(const ModelOptions& options);

/// Throws InputError if the shapes do not suit the network.
Schedule schedule_for(const Network& network, const Signature& signature,
                      const ModelOptions& options);

/// Lowers node after node, folding as it goes, since shapes depend on constants and these on
/// shapes.
Graph infer_shapes(const Network& network, const Signature& signature, const Folder& fold,
                   Budget& budget);

/// Unless it `folds_weights`, it leaves real tensors of several axes to the device.
Folder constant_folder(Budget& budget, bool folds_weights);

/// Finds the activations that exporters spell out, such as x * sigmoid(x).
void name_activations(Graph& graph);
/// A constant scale or shift for each channel goes into the convolution before it.
void fold_batch_norm(Graph& graph, std::optional<DType> storage);
/// Zero padding before a convolution, and a residual and an activation after it, go into it.
void fuse_convolutions(Graph& graph);
void fuse_chains(Graph& graph);
/// For each value, whether the model's constants and functions may take it out of the range in
/// which float16 is precise. Inputs, and what convolutions make of values in that range, are taken
/// to be in it.
std::vector<bool> find_wide_values(const Graph& graph);
/// Stores what convolutions read and write as `dtype`, or else as the model's own. Wide values,
/// statistics and what only other arithmetic reads stay float32.
void choose_storage(Graph& graph, std::optional<DType> dtype);

/// Keeps images in one layout, and copies only what an operation cannot read where it lies.
Schedule assign_layouts(const Graph& graph, Layout layout, Precision precision);
/// Gives each temporary a buffer; if it `reuses` them, one whose other tenants never meet it.
void plan_memory(Schedule& schedule, bool reuses);

}  // namespace sporkle::model
