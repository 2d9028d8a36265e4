// Views, joins and zero padding of one tensor that keep its rows whole, such as a roll and a
// partition into windows, become one pass with a table of rows.
#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "core/error.hpp"
#include "core/shape.hpp"
#include "graph/passes/passes.hpp"

namespace sporkle::model {
namespace {

/// A value whose rows are all rows of one source, or zeros. The source's first axis counts images,
/// which stay apart; the other extents are constant.
struct MovedRows {
  Id source;
  bool is_copied = false;      ///< The moves would take a pass for each part.
  std::optional<View> view{};  ///< Of the source, unless they would take any pass.
};

class RowGatherer {
 public:
  explicit RowGatherer(Graph& graph) : graph_(graph), uses_(graph) {}

  void run() {
    find_moves();
    std::vector<Node> nodes;
    for (const Node& node : graph_.nodes) {
      const Id id = node.output();
      const auto moved = moved_.find(id);
      const bool is_exit =
          moved != moved_.end() && moved->second.source != id && exits_.contains(id);
      if (const Node* const product = is_exit ? product_to_delay(id) : nullptr) {
        Node delayed = *product;
        const Id input = product->inputs[conv::kInput];
        Value gathered{graph_.values[id].shape, graph_.values[input].dtype};
        gathered.shape.back() = graph_.values[input].shape.back();
        delayed.inputs[conv::kInput] = graph_.add(std::move(gathered));
        delayed.outputs = {id};
        gather(node, input, delayed.inputs[conv::kInput], nodes);
        nodes.push_back(std::move(delayed));
      } else if (is_exit && moved->second.is_copied) {
        gather(node, moved->second.source, id, nodes);
      } else {
        nodes.push_back(node);
      }
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  using Table = std::vector<std::int32_t>;

  // Such a value lies with its rows dense.
  [[nodiscard]] bool is_source(const Node& node) const {
    constexpr std::int64_t kShortestRow = 16;
    const Value& result = graph_.values[node.output()];
    const std::size_t last = result.shape.size() - 1;
    const auto* const convolve = node.as<Convolve>();
    const auto* const norm = node.as<Norm>();
    const auto leads = [&](Id input) {
      const auto found = moved_.find(input);
      return found != moved_.end() && found->second.source == input &&
             graph_.values[input].shape == result.shape;
    };
    return result.shape.size() > 2 && is_storage(result.dtype) &&
           ((convolve != nullptr && convolve->filter_axis(last + 1) == last) ||
            (norm != nullptr && norm->axes == Axes{last}) ||
            (node.as<Map>() != nullptr && std::ranges::any_of(node.inputs, leads))) &&
           result.shape.back().hint() >= kShortestRow;
  }

  // The extents of one image, with the last in rows. Empty if it has none such.
  [[nodiscard]] std::optional<Shape> rows_of(Id id, Id source) const {
    constexpr std::int64_t kMostRows = 1 << 20;
    Dims shape = graph_.values[id].shape;
    const Dims& whole = graph_.values[source].shape;
    if (shape.size() < 2 || product_of(shape) == 0 || product_of(whole) == 0) return std::nullopt;
    const std::optional<Dim> first = exact_quotient(shape.front(), images_of(source));
    const std::optional<Dim> last = exact_quotient(shape.back(), whole.back());
    if (!first || !last) return std::nullopt;
    shape.front() = *first;
    shape.back() = *last;
    if (!are_constant(shape) || product_of(shape).hint() > kMostRows) return std::nullopt;
    return hints_of(shape);
  }

  // The first extent may count each image's windows too.
  [[nodiscard]] Dim images_of(Id source) const {
    const Dim& first = graph_.values[source].shape.front();
    for (const Graph::Port& input : graph_.inputs) {
      const Dims& shape = graph_.values[input.value].shape;
      if (shape.empty() || shape.front().hint() == 0) continue;
      if (const auto windows = exact_quotient(first, shape.front());
          windows && windows->is_constant())
        return shape.front();
    }
    return first.is_constant() ? 1 : first;
  }

  // Whether the node leaves the images apart, and the rows whole.
  [[nodiscard]] bool moves_rows(const Node& node, Id source) const {
    const Dims& before = graph_.values[node.inputs[0]].shape;
    const Dims& after = graph_.values[node.output()].shape;
    const bool has_images = images_of(source) != 1;
    if (!rows_of(node.output(), source) ||
        graph_.values[node.output()].dtype != graph_.values[source].dtype)
      return false;
    if (const auto* const concat = node.as<Concat>()) return concat->axis > 0 || !has_images;
    if (const auto* const pad = node.as<Resample>()) {
      return pad->zeros && are_constant({pad->zeros->front(), pad->zeros->back()}) &&
             pad->axis > 0 && pad->axis + 1 < after.size();
    }
    const auto* const index = node.as<Index>();
    if (index == nullptr) return node.as<Reshape>() != nullptr;
    const auto keeps = [&](std::size_t own, std::size_t old) {
      return index->axes[own].source == old && index->axes[own].step == 1 &&
             after[own] == before[old];
    };
    return are_constant(index->start) && keeps(after.size() - 1, before.size() - 1) &&
           (!has_images || keeps(0, 0));
  }

  void find_moves() {
    for (const Node& node : graph_.nodes) {
      const Id id = node.output();
      const auto operands =
          std::span(node.inputs).first(node.as<Resample>() != nullptr ? 1 : node.inputs.size());
      const auto first = operands.empty() ? moved_.end() : moved_.find(operands.front());
      const auto has_that_source = [&](Id input) {
        return moved_.contains(input) && moved_.at(input).source == first->second.source;
      };
      if (first != moved_.end() && std::ranges::all_of(operands, has_that_source) &&
          moves_rows(node, first->second.source)) {
        const MovedRows& before = first->second;
        moved_.emplace(id,
                       MovedRows{.source = before.source,
                                 .is_copied = before.is_copied || !node.is_view(),
                                 .view = before.view && node.is_view()
                                             ? before.view->through(node, graph_.values[id].shape)
                                             : std::nullopt});
        continue;
      }
      for (const Id input : operands) {
        if (moved_.contains(input)) exits_[input].push_back(&node);
      }
      if (is_source(node) && rows_of(id, id))
        moved_.emplace(id, MovedRows{.source = id, .view = View::dense(graph_.values[id].shape)});
    }
    for (const Graph::Port& output : graph_.outputs) {
      if (moved_.contains(output.value)) exits_[output.value].push_back(nullptr);
    }
  }

  // A product may as well follow the moves, and can then take in the sum that comes next.
  [[nodiscard]] const Node* product_to_delay(Id id) const {
    const MovedRows& moved = moved_.at(id);
    const Node* const product = uses_.producer(moved.source);
    const auto* const how = product->as<Convolve>();
    const Node* const reader = exits_.at(id).front();
    if (moved.view || how == nullptr || !how->is_product || !how->order.empty() ||
        product->inputs.size() > conv::kResidual || reader == nullptr ||
        reader->as<Map>() == nullptr)
      return nullptr;
    const Dims& before = graph_.values[moved.source].shape;
    const Dims& after = graph_.values[id].shape;
    const bool has_other_exits = std::ranges::any_of(exits_, [&](const auto& exit) {
      return exit.first != id && moved_.at(exit.first).source == moved.source;
    });
    const bool gains =
        !has_other_exits && after.back() == before.back() &&
        graph_.values[product->inputs[conv::kInput]].shape.back().hint() <= before.back().hint() &&
        product_of(after).hint() <= product_of(before).hint();
    // A row of zeros would get the bias.
    return gains && std::ranges::count(table_of(id), -1) == 0 ? product : nullptr;
  }

  [[nodiscard]] const Table& table_of(Id id) const {
    if (const auto known = tables_.find(id); known != tables_.end()) return known->second;
    const Id source = moved_.at(id).source;
    const Shape shape = engaged(rows_of(id, source));
    Table table(static_cast<std::size_t>(element_count(shape)), -1);
    const Node& node = *uses_.producer(id);
    const auto part_of = [&](Id part) {
      return View::dense(dims_of(engaged(rows_of(part, source))));
    };
    // Puts an input's rows in their places, from that index of an axis on.
    const auto insert = [&](Id part, std::size_t axis, const Dim& start) {
      View places = View::dense(dims_of(shape));
      places.offset = start * places.strides[axis];
      places.shape = part_of(part).shape;
      for (std::int64_t index = 0; const std::int32_t row : table_of(part))
        table[static_cast<std::size_t>(places.place_of(index++))] = row;
      return start + places.shape[axis];
    };
    if (id == source) {
      std::iota(table.begin(), table.end(), 0);
    } else if (const auto* const concat = node.as<Concat>()) {
      for (Dim start; const Id part : node.inputs) start = insert(part, concat->axis, start);
    } else if (const auto* const pad = node.as<Resample>()) {
      insert(node.inputs[0], pad->axis, engaged(pad->zeros).front().hint());
    } else if (const auto* const index = node.as<Index>()) {
      const View places = part_of(node.inputs[0]).indexed(*index, dims_of(shape));
      const Table& before = table_of(node.inputs[0]);
      for (std::int64_t place = 0; std::int32_t& row : table)
        row = before[static_cast<std::size_t>(places.place_of(place++))];
    } else {
      table = table_of(node.inputs[0]);
    }
    return tables_[id] = std::move(table);
  }

  // Takes the rows of `input` as the node's result has its source's.
  void gather(const Node& node, Id input, Id output, std::vector<Node>& nodes) {
    const Id source = moved_.at(node.output()).source;
    const Table& table = table_of(node.output());
    const Value& given = graph_.values[input];
    const Value rows{{images_of(source), std::ssize(table_of(source)), given.shape.back()},
                     given.dtype};
    const Id before = graph_.add(rows);
    const Id after =
        graph_.add(Value{{rows.shape[0], std::ssize(table), rows.shape[2]}, rows.dtype});
    const Shape shape{std::ssize(table), 1};
    const std::vector<float> ones(table.size(), 1);
    const Id sources = graph_.add(Constant::named_by_contents(Array(ArrayView(table, shape))));
    const Id weights = graph_.add(Constant::named_by_contents(Array(ArrayView(ones, shape))));
    nodes.push_back({node.name, Reshape{}, {input}, {before}});
    nodes.push_back({node.name,
                     Resample{.axis = 1, .only_gathers = true},
                     {before, sources, weights},
                     {after}});
    nodes.push_back({node.name, Reshape{}, {after}, {output}});
  }

  Graph& graph_;
  Uses uses_;
  std::map<Id, MovedRows> moved_;
  std::map<Id, std::vector<const Node*>>
      exits_;  // The readers that do more than move, and null for an output.
  mutable std::map<Id, Table> tables_;
};

}  // namespace

void gather_rows(Graph& graph) {
  RowGatherer(graph).run();
}

}  // namespace sporkle::model
