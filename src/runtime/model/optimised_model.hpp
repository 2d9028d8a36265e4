// The first of a model's three lifetimes: what is worked out once, for all devices.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/pinned.hpp"
#include "graph/schedule.hpp"
#include "onnx/lowering.hpp"
#include "runtime/model/variables.hpp"
#include "schedule/job.hpp"
#include "sporkle/model.hpp"

namespace sporkle::model {

/// An input or an output of one call.
struct Port {
  std::string name;
  Shape shape;
  DType dtype;      ///< Of its buffer.
  plan::Slot slot;  ///< Among the recipe's operands.
};

/// The inputs are the arguments that a segment takes on the device.
struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A distinct convolution or matrix product.
struct Layer {
  LayerProblem problem;
  std::string name;    ///< Of the first step that it serves.
  std::int64_t count;  ///< Of those steps.
};

/// A schedule, with the values of its sizes in one call.
struct SizedSchedule {
  std::shared_ptr<const Schedule> schedule;
  SizeValues sizes;
  std::size_t segment = 0;  ///< Of the model's host program.
};

/// One segment, as a call has it.
struct SizedSegment : SizedSchedule {
  std::shared_ptr<const Segment> links;
  Shape symbols;  ///< With the schedule, they tell it from any other.
  Ports ports;
  bool draws_random;

  [[nodiscard]] bool is_last() const { return !links->next; }
  /// Whether one recording of it can serve as a whole call, again and again.
  [[nodiscard]] bool can_replay() const { return is_last() && !draws_random; }
};

/// Counts its layers, and adds those that are not among them yet.
void add_layers(const SizedSchedule& sized, std::vector<Layer>& layers);
/// What it would ask of a device, for "auto".
schedule::Outlook outlook_of(const SizedSchedule& sized, const hal::Adapter& adapter,
                             const std::string& device_key, hal::DiskCache& cache);

/// A model, checked and optimised for any device. It is thread-safe, and throws InputError for
/// variables that do not suit the model.
class OptimisedModel : Pinned {
 public:
  /// It computes those of the document's outputs.
  OptimisedModel(std::shared_ptr<const onnx::Document> document, std::vector<ModelPort> outputs,
                 ModelOptions options);

  [[nodiscard]] const onnx::Document& document() const { return *document_; }
  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] const ModelOptions& options() const { return options_; }

  /// Whether an output depends on that one of the network's inputs.
  [[nodiscard]] bool needs(const ModelPort& input) const {
    return network_.variables[static_cast<std::size_t>(&input - network_.inputs.data())].is_live_at(
        0);
  }

  /// The same model with none of the optional passes, against which this one can be checked.
  [[nodiscard]] std::unique_ptr<OptimisedModel> without_passes() const;
  [[nodiscard]] std::unique_ptr<OptimisedModel> with_outputs(
      const std::vector<std::string>& names) const;
  /// The same model with float32 in place of float16, but for its ports and its own casts.
  [[nodiscard]] std::unique_ptr<OptimisedModel> widened() const;
  /// Whether a schedule so far has a layer whose result is float16.
  [[nodiscard]] bool has_narrowed() const { return has_narrowed_; }

  /// The variables for a run, which draws other random numbers than the one before.
  [[nodiscard]] Variables call(const GivenInputs& inputs) const;
  /// The variables for inputs that may be only shapes.
  [[nodiscard]] Variables question(const ModelShapes& inputs) const;

  /// The segment that begins at that instruction. The first variables there are lowered and
  /// optimised, and so are any that fail the guards of all its schedules so far. Others take
  /// microseconds.
  [[nodiscard]] std::shared_ptr<const SizedSegment> segment_at(std::size_t position,
                                                               const Variables& variables) const;
  /// The first segment as it is lowered for analysis, before any pass.
  [[nodiscard]] Lowered lowered(const Variables& variables) const;

 private:
  struct Optimised {
    std::shared_ptr<const Segment> links;
    std::shared_ptr<const Schedule> schedule;
  };
  /// What is kept for one position.
  struct Entrance {
    std::deque<Optimised> all;  ///< The oldest is first.
    std::shared_ptr<const SizedSegment> latest;
  };

  void check_declared_shapes() const;
  [[nodiscard]] std::vector<Optimised> optimise_at(std::size_t position,
                                                   const Variables& variables) const;

  std::shared_ptr<const onnx::Document> document_;
  ModelOptions options_;
  Network network_;
  mutable std::atomic<std::uint32_t> calls_ = 0;
  mutable std::atomic<bool> has_narrowed_ = false;
  mutable std::mutex mutex_;
  mutable std::map<std::size_t, Entrance> entrances_;
};

}  // namespace sporkle::model
