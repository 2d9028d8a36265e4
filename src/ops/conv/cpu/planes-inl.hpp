// The microkernel whose vectors run along the rows of an image. Part of simd.cpp, once per
// instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int kSpans, int kFilters>
HWY_INLINE void deliver_spans(const PlaneDelivery to, const Span* spans,
                              const Vector (&sums)[kSpans][kFilters]) {
  HWY_UNROLL(8)
  for (int s = 0; s < kSpans; ++s) {
    const Span span = spans[s];
    HWY_UNROLL(6)
    for (int f = 0; f < kFilters; ++f) {
      if (f >= to.filters) break;
      const std::int64_t place = span.place + (f * to.filter_stride);
      Vector x = sums[s][f];
      if (to.residual != nullptr) x = hn::Add(x, load_some(to.residual + place, span.pixels));
      store_some(clamp_numbers(x, to.clamp), to.output + place, span.pixels);
    }
  }
}

// The registers hold the sums and the shorter of the two operands.
template <int kSpans, int kFilters>
HWY_INLINE void add_term_to_spans(const float* const (&pixels)[kSpans], std::int64_t offset,
                                  const float* weights, Vector (&sums)[kSpans][kFilters]) {
  constexpr bool kHoldsWeights = kFilters <= kSpans;
  constexpr int kHeld = std::min(kFilters, kSpans);
  constexpr int kPassing = std::max(kFilters, kSpans);
  const auto operand = [&](bool is_weight, int i) HWY_ATTR {
    return is_weight ? splat(weights[i]) : hn::LoadU(Floats(), pixels[i] + offset);
  };
  Vector held[kHeld];
  HWY_UNROLL(4)
  for (int i = 0; i < kHeld; ++i) held[i] = operand(kHoldsWeights, i);
  HWY_UNROLL(8)
  for (int j = 0; j < kPassing; ++j) {
    const Vector passing = operand(!kHoldsWeights, j);
    HWY_UNROLL(4)
    for (int i = 0; i < kHeld; ++i)
      accumulate(passing, held[i], kHoldsWeights ? sums[j][i] : sums[i][j]);
  }
}

template <int kSpans, int kFilters>
void multiply_spans(const PlaneProduct& product, const Span* spans, const Span* end) {
  const std::int64_t width = product.width;
  for (; spans != end; spans += kSpans) {
    const float* weights = product.panel;
    const float* pixels[kSpans];
    HWY_UNROLL(8)
    for (int s = 0; s < kSpans; ++s) {
      pixels[s] = product.patch + spans[s].offset;
      asm("" : "+r"(pixels[s]));  // Or the compiler adds the patch's address again for each term.
    }
    Vector sums[kSpans][kFilters];
    const std::int64_t* offset = product.term_offsets.data();
    const auto add_terms = [&](std::int64_t terms) HWY_ATTR {
      for (const std::int64_t* const last = offset + terms; offset != last; ++offset) {
        weights += width;
        add_term_to_spans(pixels, *offset, weights, sums);
      }
    };
    const auto bias = [&](int, int filter) HWY_ATTR { return splat(product.panel[filter]); };
    sum_in_blocks(sums, std::ssize(product.term_offsets), true, bias, add_terms);
    deliver_spans(product.delivery, spans, sums);
  }
}

template <int kFilters, int... kFewer>
void multiply_span_blocks(const PlaneProduct& product,
                          std::integer_sequence<int, kFewer...> /*sizes*/) {
  constexpr std::array kBySize = {multiply_spans<kFewer + 1, kFilters>...};
  const EvenSplit split(static_cast<unsigned>(product.spans.size()), kBySize.size());
  const Span* const first = product.spans.data();
  const Span* const shorter = first + split.in_longer;
  if (shorter != first) kBySize[split.least](product, first, shorter);
  kBySize[split.least - 1](product, shorter, first + product.spans.size());
}

template <int kFilters = kMaxPlanes>
void multiply_planes(const PlaneProduct& product) {
  if constexpr (kFilters > 1) {
    constexpr int kFewer = std::max(kFilters - 2, 1);
    if (std::min(product.width, product.delivery.filters) <= kFewer) {
      multiply_planes<kFewer>(product);
      return;
    }
  }
  multiply_span_blocks<kFilters>(
      product, std::make_integer_sequence<int, spans_in_registers(kFilters, kMaxVectors)>());
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
