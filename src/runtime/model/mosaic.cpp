#include "runtime/model/mosaic.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/elements.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"

namespace sporkle::model {
namespace {

/// What one tile gives along one axis of an output.
struct Strip {
  std::int64_t from = 0;  ///< In the tile.
  std::int64_t to = 0;    ///< In the whole.
  std::vector<float> weights;
};

// The weights of two neighbours are ramps that sum to 1.
Strip strip_of(const OutputCuts& cuts, std::size_t tile) {
  const OutputCuts::Seam& before = cuts.seams[tile];
  const OutputCuts::Seam& after = cuts.seams[tile + 1];
  const auto passed = [](const OutputCuts::Seam& seam, std::int64_t place) {
    if (seam.fade == 0) return place >= seam.at ? 1.0 : 0.0;
    return std::clamp(0.5 + ((as_double(place - seam.at) + 0.5) / as_double(2 * seam.fade)), 0.0,
                      1.0);
  };
  const std::int64_t first = before.at - before.fade;
  Strip strip{.from = first - cuts.offsets[tile], .to = first, .weights = {}};
  for (std::int64_t place = first; place < after.at + after.fade; ++place)
    strip.weights.push_back(static_cast<float>(passed(before, place) - passed(after, place)));
  return strip;
}

/// Walks the axes of one tile's result, down to the last that is cut.
class Paster {
 public:
  Paster(const ArrayView& result, Array& whole, std::vector<Strip> strips, bool blends)
      : result_(result),
        whole_(whole),
        to_strides_(dense_strides(whole.shape())),
        strips_(std::move(strips)),
        blends_(blends) {}

  void paste(std::size_t axis, std::int64_t from, std::int64_t to, float weight) const {
    const Strip& strip = strips_[axis];
    const std::int64_t run = result_.strides()[axis];
    from += strip.from * run;
    to += strip.to * to_strides_[axis];
    if (axis + 1 < strips_.size()) {
      for (const float own : strip.weights) {
        paste(axis + 1, from, to, weight * own);
        from += run;
        to += to_strides_[axis];
      }
    } else if (blends_) {
      visit_dtype(whole_.dtype(), [&]<class Number>(Number /*zero*/) {
        add(static_cast<const Number*>(result_.data()) + from,
            static_cast<Number*>(whole_.data()) + to, strip.weights, run, weight);
      });
    } else {
      const auto size = static_cast<std::int64_t>(size_of(whole_.dtype()));
      std::memcpy(static_cast<std::byte*>(whole_.data()) + (to * size),
                  static_cast<const std::byte*>(result_.data()) + (from * size),
                  strip.weights.size() * static_cast<std::size_t>(run * size));
    }
  }

 private:
  template <class Number>
  static void add(const Number* from, Number* to, const std::vector<float>& weights,
                  std::int64_t run, float weight) {
    using Sum = std::conditional_t<sizeof(Number) == sizeof(double), double, float>;
    for (const float own : weights) {
      for (const Number* const end = from + run; from != end; ++from, ++to)
        *to = static_cast<Number>(static_cast<Sum>(*to) + (weight * own * static_cast<Sum>(*from)));
    }
  }

  const ArrayView& result_;
  Array& whole_;
  Strides to_strides_;
  std::vector<Strip> strips_;
  bool blends_;
};

std::array<std::size_t, 2> place_of(const Mosaic& mosaic, std::int64_t number) {
  const std::size_t columns = mosaic.cuts[1].offsets.size();
  return {static_cast<std::size_t>(number) / columns, static_cast<std::size_t>(number) % columns};
}

}  // namespace

ArrayView window_of(const ArrayView& image, std::size_t rows, Size2d corner, Size2d size) {
  Shape shape = image.shape();
  shape[rows] = size.height;
  shape[rows + 1] = size.width;
  const Strides& strides = image.strides();
  const std::int64_t first = (corner.height * strides[rows]) + (corner.width * strides[rows + 1]);
  return {static_cast<const std::byte*>(image.data()) +
              (first * static_cast<std::int64_t>(size_of(image.dtype()))),
          image.dtype(), shape, strides};
}

ArrayView Mosaic::cut(const std::string& name, const ArrayView& image, std::int64_t number) const {
  const auto [row, column] = place_of(*this, number);
  return window_of(image, images.at(name), {cuts[0].offsets[row], cuts[1].offsets[column]}, tile());
}

void Mosaic::paste(const std::string& name, const ArrayView& result, std::int64_t number,
                   Array& whole) const {
  Shape expected = whole.shape();
  std::vector<Strip> strips;
  for (const std::int64_t extent : result.shape())
    strips.push_back({.weights = std::vector<float>(static_cast<std::size_t>(extent), 1)});
  std::size_t last = 0;
  for (std::size_t along = 0; const std::size_t tile : place_of(*this, number)) {
    const Cuts& own = cuts.at(along++);
    if (own.outputs.empty() || expected.size() != strips.size()) continue;
    const OutputCuts& output = own.outputs.at(name);
    strips[output.axis] = strip_of(output, tile);
    expected[output.axis] -= output.offsets.back();
    last = std::max(last, output.axis);
  }
  if (result.shape() != expected) {
    fail("the output '{}' cannot be put together: one tile's is {}, and another's {}", name,
         format_shape(expected), format_shape(result.shape()));
  }
  strips.resize(last + 1);
  Paster(result, whole, std::move(strips), !is_exact && is_float(whole.dtype())).paste(0, 0, 0, 1);
}

}  // namespace sporkle::model
