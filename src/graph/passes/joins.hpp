// Which values could be made in their places within a Concat's result, and so need no copy.
#pragma once

#include <map>
#include <vector>

#include "graph/view.hpp"

namespace sporkle::model {

/// A graph's Concats, by their results.
struct Joins {
  /// A value's place in such a result, which may have a home itself.
  struct Home {
    Id whole;
    std::size_t axis;
    Dim first;
  };

  Joins(const Graph& graph, Layout layout);

  /// The inputs. A value stands for its slices, if they are all there and in order.
  std::map<Id, std::vector<Id>> parts;
  /// Of those whose order is known before any part is made: they join the filters of layers, or
  /// they only leave the graph.
  std::map<Id, Order> orders;
  std::map<Id, Home> homes;  ///< By the part.

 private:
  void join_filters(const Graph& graph, Layout layout);
  void join_outputs(const Graph& graph);
  void settle(const Graph& graph, const Node& concat, const Order& order);
};

}  // namespace sporkle::model
