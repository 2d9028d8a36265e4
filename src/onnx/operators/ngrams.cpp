// TfIdfVectorizer, on integers.
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/elements.hpp"
#include "onnx/operators/indexing.hpp"

namespace sporkle::model {
namespace {

/// The n-grams of a node's pool, as kernels/count_ngrams.f90 searches them.
class NgramTrie {
 public:
  /// `starts` says where the 1-grams, the 2-grams and so on begin. Each n-gram has a column.
  NgramTrie(const Shape& pool, const Shape& starts, const Shape& columns) {
    std::size_t count = 0;
    for (std::size_t length = 1; length <= starts.size(); ++length) {
      const auto first = static_cast<std::size_t>(starts[length - 1]);
      const auto end =
          length < starts.size() ? static_cast<std::size_t>(starts[length]) : pool.size();
      if (first > end || end > pool.size() || (end - first) % length != 0)
        fail("its ngram_counts do not divide its pool into whole n-grams");
      for (std::size_t at = first; at < end; at += length) {
        if (count == columns.size()) fail("it has fewer ngram_indexes than n-grams");
        add(std::span(pool).subspan(at, length), columns[count++]);
      }
    }
  }

  /// It has five words for each edge.
  [[nodiscard]] Constant words() const {
    std::vector<std::int32_t> all;
    for (const auto& [key, edge] : edges_)
      all.insert(all.end(), {key[0], key[1], key[2], edge.child, edge.column});
    return Constant::of(all);
  }
  [[nodiscard]] std::int64_t edges() const { return std::ssize(edges_); }

 private:
  struct Edge {
    std::int32_t child = 0;
    std::int32_t column = -1;
  };

  void add(std::span<const std::int64_t> ngram, std::int64_t column) {
    std::int32_t node = 0;
    for (const std::int64_t& token : ngram) {
      Edge& edge =
          edges_[{node, static_cast<std::int32_t>(token), static_cast<std::int32_t>(token >> 32)}];
      if (edge.child == 0) edge.child = static_cast<std::int32_t>(edges_.size());
      if (&token == &ngram.back()) edge.column = static_cast<std::int32_t>(column);
      node = edge.child;
    }
  }

  std::map<std::array<std::int32_t, 3>, Edge> edges_;  // By the parent and the token's words.
};

// From tokens of [rows, length] to counts of [rows, columns].
Id count_ngrams(Builder& b, const Call& call, Id tokens) {
  constexpr std::int64_t kSearchSteps = 32;
  const auto list = [&](std::string_view name) {
    return call.attribute<Shape>(name).value_or(Shape());
  };
  const Shape indexes = list("ngram_indexes");
  require_list("ngram_indexes", dims_of(indexes), std::max<std::size_t>(indexes.size(), 1), 0);
  const std::int64_t shortest = call.integer("min_gram_length");
  const std::int64_t longest = call.integer("max_gram_length");
  const std::int64_t skips = call.integer("max_skip_count");
  if (shortest < 1 || longest < shortest || longest > std::ssize(list("ngram_counts")) || skips < 0)
    fail("its gram lengths must rise from 1 within its ngram_counts, and no skip be negative");
  const NgramTrie trie(list("pool_int64s"), list("ngram_counts"), indexes);
  const Dims shape = b.shape(tokens);
  const Dims result{shape[0], std::ranges::max(indexes) + 1};
  const Id zeros = b.expand(b.integer(0, DType::int32), result);
  if (product_of(shape) == 0 || trie.edges() == 0) return zeros;
  const Dim distances = min(skips + 1, shape[1]);
  require_within_limits({shape[0], shape[1], distances});
  return b
      .launch({.kernel = "count_ngrams",
               .scalars = {shape[1], shape[0], Dim(trie.edges()), result[1], Dim(shortest),
                           Dim(longest), distances},
               .updates = 1,
               .trips = longest * kSearchSteps},
              {tokens, b.constant(trie.words()), zeros}, {{result, DType::int32}})
      .front();
}

// From a weight and a column for each n-gram.
Id weights_by_column(Builder& b, const std::vector<float>& weights, const Shape& columns) {
  if (weights.size() != columns.size()) fail("it needs {} weights", columns.size());
  const std::int64_t count = std::ranges::max(columns) + 1;
  const auto make = [&](const Shape& /*sizes*/) {
    std::vector<Array> parts;
    const auto table = parts.emplace_back(Shape{count}, DType::float32).values<float>();
    std::ranges::fill(table, 0.0F);
    for (std::size_t ngram = 0; const std::int64_t column : columns)
      table[static_cast<std::size_t>(column)] = weights[ngram++];
    for (std::size_t ngram = 0; const std::int64_t column : columns) {
      if (table[static_cast<std::size_t>(column)] != weights[ngram++])
        fail("the n-grams of its column {} must have one weight", column);
    }
    return parts;
  };
  return b.tabulate({{{count}, DType::float32}}, {}, make).front();
}

Outputs lower_tf_idf(Builder& b, const Call& call) {
  const Id x = call.input(0);
  const Dims shape = b.shape(x);
  if (is_float(b.dtype(x)) || shape.size() > 2)
    fail("it takes integers with up to two axes; got {} of {}", to_string(b.dtype(x)),
         format_dims(shape));
  const Dims rows = shape.size() == 2 ? shape : Dims{1, product_of(shape)};
  Id counts =
      b.cast(count_ngrams(b, call, b.cast(b.reshape(x, rows), DType::int64)), DType::float32);
  const std::string mode = call.text("mode", "TF");
  if (mode == "IDF") counts = b.map("minimum", {counts, b.scalar(1)});
  const auto weights = call.attribute<std::vector<float>>("weights");
  if (mode != "TF" && weights) {
    const Shape columns = call.attribute<Shape>("ngram_indexes").value_or(Shape());
    counts = b.map("multiply", {counts, weights_by_column(b, *weights, columns)});
  }
  return {shape.size() == 2 ? counts : flattened(b, counts)};
}

}  // namespace

Family ngrams_operators() {
  return {{"TfIdfVectorizer", lower_tf_idf,
           "max_gram_length max_skip_count min_gram_length mode=TF|IDF|TFIDF ngram_counts "
           "ngram_indexes pool_int64s weights",
           Operator::Gives::stated}};
}

}  // namespace sporkle::model
