// What every operation's placing is built on: the values' views, and the tasks that copy them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/passes/joins.hpp"
#include "graph/schedule.hpp"

namespace sporkle::model {

/// Writes a schedule, task by task, and knows where each value of the graph lies so far.
class TaskWriter {
 protected:
  /// A view, as a kernel takes it that has a pitch for its pixels.
  struct Sliced {
    View view;
    linalg::Slice slice{};

    [[nodiscard]] View from_start() const { return {view.storage, 0, view.shape, view.strides}; }
  };

  TaskWriter(const Graph& graph, Layout layout)
      : graph_(graph), layout_(layout), joins_(graph, layout), views_(graph.values.size()) {}

  [[nodiscard]] const Value& result_of(const Node& node) const {
    return graph_.values[node.output()];
  }
  [[nodiscard]] bool is_output(Id id) const;
  View view_of(Id id);
  DType stored_dtype(Id id);
  /// Kernels read either layout, which spares a copy at the model's input.
  Layout readable_layout(Id image);

  View allocate(const Dims& shape, const Order& order, DType dtype);
  /// These two return the output.
  View add_task(Task::Work work, std::vector<View> inputs, const View& output);
  /// Walks the output in the order of its memory.
  View add_chain(const builtin::Chain& chain, std::vector<View> inputs, const View& output);

  /// Later readers get the copy too, so that the original can go.
  View made_dense(Id id, const Order& order, std::optional<DType> dtype = {});
  /// As `made_dense`, unless the reader `takes_slices` and the value is one.
  Sliced to_read(Id id, const Order& order, bool takes_slices, std::optional<DType> dtype = {});

  /// The value's place in a Concat's result, if it has one.
  std::optional<View> home_of(Id id);
  /// Notes that the value is written at its home, and returns that.
  View move_in(Id id, const View& home);
  [[nodiscard]] bool is_written_at(Id id, const View& place) const;
  /// Where to write a value: at its home, or else densely in that order.
  View room_for(Id id, const Order& order);
  /// The same for a writer that takes only dense tensors, or also slices.
  Sliced to_write(Id id, const Order& order, bool takes_slices);
  /// The room for a Concat's result, which its first part may have asked for already.
  View joined(Id id, const Order& order);

  const Graph& graph_;
  Layout layout_;
  Joins joins_;
  Schedule schedule_;
  std::vector<std::optional<View>> views_;  // By value.
  std::string name_;                        // Of the tasks to come.

 private:
  std::map<Id, View> joined_;
  std::map<Id, View> moved_in_;
};

}  // namespace sporkle::model
