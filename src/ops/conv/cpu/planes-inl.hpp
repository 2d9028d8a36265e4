// The microkernel whose vectors run along the rows of an image. Part of simd.cpp, once per
// instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <int kSpans, int kFilters>
HWY_INLINE void deliver_spans(const PlaneProduct& product, const Span* spans,
                              const Vector (&sums)[kSpans][kFilters]) {
  const PlaneDelivery to = product.delivery;
  const bool is_plain = to.residual == nullptr && to.clamp.is_open();
  HWY_UNROLL(8)
  for (int s = 0; s < kSpans; ++s) {
    const Span span = spans[s];
    HWY_UNROLL(4)
    for (int f = 0; f < kFilters; ++f) {
      if (f >= to.filters) break;
      const std::int64_t place = span.place + (f * to.filter_stride);
      Vector x = sums[s][f];
      if (!is_plain) {
        if (to.residual != nullptr) x = hn::Add(x, load_some(to.residual + place, span.pixels));
        x = clamp_numbers(x, to.clamp);
      }
      store_some(x, to.output + place, span.pixels);
    }
  }
}

template <int kSpans, int kFilters>
void multiply_spans(const PlaneProduct& product, const Span* spans) {
  const float* weights = product.panel;
  const float* pixels[kSpans];
  Vector sums[kSpans][kFilters];
  HWY_UNROLL(8)
  for (int s = 0; s < kSpans; ++s) {
    pixels[s] = product.patch + spans[s].offset;
    asm("" : "+r"(pixels[s]));  // Or the compiler adds the patch's address again for each term.
    HWY_UNROLL(4)
    for (int f = 0; f < kFilters; ++f) sums[s][f] = splat(weights[f]);
  }
  for (const std::int64_t offset : product.term_offsets) {
    weights += kFilters;
    Vector w[kFilters];
    HWY_UNROLL(4)
    for (int f = 0; f < kFilters; ++f) w[f] = splat(weights[f]);
    HWY_UNROLL(8)
    for (int s = 0; s < kSpans; ++s) {
      const Vector x = hn::LoadU(Floats(), pixels[s] + offset);
      HWY_UNROLL(4)
      for (int f = 0; f < kFilters; ++f) accumulate(x, w[f], sums[s][f]);
    }
  }
  deliver_spans(product, spans, sums);
}

template <int kFilters, int... kFewer>
void multiply_span_blocks(const PlaneProduct& product,
                          std::integer_sequence<int, kFewer...> /*sizes*/) {
  constexpr std::array kBlocks = {multiply_spans<kFewer + 1, kFilters>...};
  const EvenSplit split(static_cast<unsigned>(product.spans.size()), kBlocks.size());
  const Span* spans = product.spans.data();
  for (unsigned block = 0; block < split.parts(); ++block) {
    const std::size_t count = split.size_of(block);
    kBlocks[count - 1](product, spans);
    spans += count;
  }
}

template <int kFilters = kMaxVectors>
void multiply_planes(const PlaneProduct& product) {
  if constexpr (kFilters > 1) {
    if (product.width < kFilters) {
      multiply_planes<kFilters / 2>(product);
      return;
    }
  }
  multiply_span_blocks<kFilters>(
      product, std::make_integer_sequence<int, pixels_in_registers(kFilters, kMaxVectors)>());
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
