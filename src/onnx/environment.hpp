// The variables while one segment is lowered. It takes each into the graph when it is first read,
// and at the end gives out those that are still needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder.hpp"
#include "graph/symbols.hpp"
#include "onnx/segment.hpp"

namespace sporkle::model {

/// Which of the sizes that a model leaves free may vary in one of its graphs. A batch is the first
/// axis of an input.
enum class Varying : std::uint8_t {
  all,
  all_but_batches_of_one,
  none,
  /// All, for a graph that is only analysed. Its tensors may be of any size, and its nodes are
  /// named by their instructions' numbers, which tell any two apart.
  for_analysis,
};

/// A variable's contents as values of the graph.
struct Item {
  Holds holds = Holds::nothing;
  std::vector<Id> tensors{};
  /// A sequence from before the segment, which these tensors follow. While it stays closed the
  /// graph serves any length of it, so a loop that only adds to it is lowered once.
  std::optional<Register> prefix{};
  /// In place of a tensor. The host picks it after the segment, which must then end.
  std::optional<Segment::Picked> picked{};

  static Item of(Id tensor) { return {Holds::tensor, {tensor}}; }
};

class Environment : Pinned {
 public:
  /// Tensors, by their variables and their places in those.
  using Places = std::set<std::pair<Register, std::size_t>>;

  /// `by_value` are the tensors whose elements the graph is to know. All else must outlive this.
  Environment(const Network& network, const Variables& variables, Places by_value, Varying varying,
              Graph& graph, Builder& builder);

  Item read(Register variable);
  void write(Register variable, Item item) { written_[variable] = std::move(item); }
  /// Whether it is all from before the segment, and none of its tensors has been taken.
  [[nodiscard]] bool is_closed(const Item& sequence) const;
  /// All the tensors of a sequence.
  std::vector<Id> open(const Item& sequence);

  /// The arguments on the device from which those values are computed.
  struct Sources {
    Places places;
    bool are_sizes = true;  ///< Whether each is as small as a shape, and is likely to stay so.
  };
  [[nodiscard]] Sources sources_of(const std::vector<Id>& ids) const;

  /// Adds the graph's outputs for a segment that goes on at `next`, if it is not the last.
  Segment finish(std::optional<std::size_t> next, bool ends_iteration) &&;

 private:
  std::vector<Id> take_all(Register variable);
  Id take(Register variable, std::size_t element, Datum& datum);
  Dim add_symbol(std::int64_t value, Symbols::Range range, bool is_free);
  Dims add_extents(Register variable, const Datum::Type& type);
  Segment::Source leave(Id id, bool changes);

  const Network& network_;
  const Variables& variables_;
  Places by_value_;
  Varying varying_;
  Graph& graph_;
  Builder& builder_;
  std::shared_ptr<Symbols> symbols_ = std::make_shared<Symbols>();
  Segment segment_;
  std::map<Register, Item> taken_;  // As they were before the segment.
  std::map<Register, Item> written_;
  std::map<Id, std::size_t> arguments_;
  std::map<Id, std::size_t> outputs_;
  std::map<std::string, Dim> named_;  // The first free axis of each name.
};

}  // namespace sporkle::model
