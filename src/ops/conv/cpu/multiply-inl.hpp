// The microkernels. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Six pixels by this many vectors of sums fill three quarters of the registers.
constexpr int kMaxVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

// Terms per turn of the inner loop. Every instruction beside the multiply-adds counts, above all
// when another hardware thread shares the core.
constexpr int kUnroll = 4;

// Lines of the next panel that each turn prefetches: enough for eight blocks to cover it.
constexpr int prefetched_lines(int vectors) {
  return static_cast<int>(ceil_div(kLanes * vectors * kUnroll, 8 * kLine));
}

struct Prefetch {
  const float* next;
  std::int64_t step;
};

// With only 16 registers, GCC would reorder an unrolled loop until sums move about or spill.
HWY_INLINE void accumulate(Vector x, Vector weight, Vector& sum) {
#if HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;  // An array whose element is an operand would stay in memory.
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(raw) : "x"(x.raw), "x"(weight.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(x, weight, sum);
#endif
}

template <int kPixels, int kVectors>
HWY_INLINE void add_term(const float* const (&pixels)[kPixels], std::int64_t offset,
                         const float* weights, Vector (&sums)[kPixels][kVectors]) {
  Vector w[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) w[v] = hn::Load(Floats(), weights + (v * kLanes));
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    const Vector x = hn::Set(Floats(), pixels[p][offset]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) accumulate(x, w[v], sums[p][v]);
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void deliver(const Delivery delivery, std::int64_t first_pixel,
                        const Vector (&sums)[kPixels][kVectors]) {
  constexpr Floats kTag;
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    const std::int64_t place = delivery.places[first_pixel + p];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      Vector x = sums[p][v];
      if (delivery.residual != nullptr)
        x = hn::Add(x, hn::LoadU(kTag, delivery.residual + place + (v * kLanes)));
      hn::StoreU(clamp_numbers(x, delivery.clamp), kTag, delivery.output + place + (v * kLanes));
    }
  }
}

template <int kPixels, int kVectors>
HWY_INLINE void multiply_block(const PanelProduct& product, std::int64_t first_pixel,
                               Prefetch& prefetch) {
  constexpr Floats kTag;
  constexpr std::int64_t kWidth = kVectors * kLanes;
  float* const stored = product.sums + (first_pixel * kWidth);
  const float* const initial = product.bias != nullptr ? product.bias : stored;
  const std::int64_t initial_stride = product.bias != nullptr ? 0 : kWidth;

  const float* pixels[kPixels];
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    pixels[p] = product.patch + product.pixel_offsets[first_pixel + p];
    asm("" : "+r"(pixels[p]));  // Or the compiler adds the patch's address again for each term.
  }

  const Delivery& delivery = product.delivery;
  for (int p = 0; delivery.output != nullptr && p < kPixels; ++p) {
    const std::int64_t place = delivery.places[first_pixel + p];
    for (std::int64_t at = place; at < place + kWidth; at += kLine) {
      __builtin_prefetch(delivery.output + at, 1, 2);
      if (delivery.residual != nullptr) __builtin_prefetch(delivery.residual + at, 0, 2);
    }
  }

  const float* weights = product.weights;
  const std::int64_t* offsets = product.term_offsets;
  Vector sums[kPixels][kVectors];
  const auto add_terms = [&](std::int64_t terms) HWY_ATTR {
    const std::int64_t* const end = offsets + terms;
    for (const std::int64_t* const singles = offsets + (terms % kUnroll); offsets != singles;
         ++offsets, weights += kWidth) {
      add_term(pixels, *offsets, weights, sums);
    }
    for (; offsets != end; offsets += kUnroll, weights += kUnroll * kWidth) {
      for (int line = 0; line < prefetched_lines(kVectors); ++line) {
        __builtin_prefetch(prefetch.next + (line * kLine), 0, 2);
      }
      prefetch.next += prefetch.step;
      HWY_UNROLL(4)
      for (int i = 0; i < kUnroll; ++i) add_term(pixels, offsets[i], weights + (i * kWidth), sums);
    }
  };
  const auto initial_of = [&](int p, int v) HWY_ATTR {
    return hn::Load(kTag, initial + (p * initial_stride) + (v * kLanes));
  };
  sum_in_blocks(sums, product.terms, product.bias != nullptr, initial_of, add_terms);

  if (delivery.output != nullptr) {
    deliver(delivery, first_pixel, sums);
    return;
  }
  HWY_UNROLL(8)
  for (int p = 0; p < kPixels; ++p) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(sums[p][v], kTag, stored + (p * kWidth) + (v * kLanes));
    }
  }
}

template <int kPixels, int kVectors>
Prefetch multiply_equal_blocks(const PanelProduct& given, std::int64_t first_pixel,
                               std::int64_t end, Prefetch prefetch) {
  const PanelProduct product = given;  // No store can change a copy, so it is read only once.
  for (std::int64_t pixel = first_pixel; pixel < end; pixel += kPixels)
    multiply_block<kPixels, kVectors>(product, pixel, prefetch);
  return prefetch;
}

template <int kVectors, int... kFewer>
void multiply_blocks(const PanelProduct& product, std::integer_sequence<int, kFewer...> /*sizes*/) {
  constexpr std::array kBySize = {multiply_equal_blocks<kFewer + 1, kVectors>...};
  const EvenSplit split(static_cast<unsigned>(product.pixels), kBySize.size());

  // The blocks share the prefetching evenly.
  Prefetch prefetch{product.next_weights,
                    std::min<std::int64_t>(unsigned{kLanes * kVectors * kUnroll} / split.blocks,
                                           prefetched_lines(kVectors) * kLine)};
  if (split.in_longer > 0) prefetch = kBySize[split.least](product, 0, split.in_longer, prefetch);
  kBySize[split.least - 1](product, split.in_longer, product.pixels, prefetch);
}

template <int kVectors = kMaxVectors>
void multiply_panel_of(const PanelProduct& product) {
  if constexpr (kVectors > 1) {
    if (product.vectors < kVectors) {
      multiply_panel_of<kVectors - 1>(product);
      return;
    }
  }
  multiply_blocks<kVectors>(
      product, std::make_integer_sequence<int, pixels_in_registers(kVectors, kMaxVectors)>());
}

inline void multiply_panel(const PanelProduct& product) {
  multiply_panel_of(product);
}

template <int kLines>
void multiply_some_lines(const LineProduct& product, std::int64_t first_line) {
  constexpr Floats kTag;
  for (std::int64_t lane = 0; lane < kLine; lane += kLanes) {
    const float* lines[kLines];
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i)
      lines[i] = product.patch + product.line_offsets[first_line + i] + lane;
    Vector sums[kLines][1];
    std::int64_t tap = 0;
    const auto add_taps = [&](std::int64_t taps) HWY_ATTR {
      for (const std::int64_t end = tap + taps; tap < end; ++tap) {
        const Vector w = hn::Load(kTag, product.weights + (tap * kLine) + lane);
        const std::int64_t offset = product.tap_offsets[tap];
        HWY_UNROLL(8)
        for (int i = 0; i < kLines; ++i)
          sums[i][0] = hn::MulAdd(hn::LoadU(kTag, lines[i] + offset), w, sums[i][0]);
      }
    };
    const auto bias = [&](int, int) HWY_ATTR { return hn::Load(kTag, product.bias + lane); };
    sum_in_blocks(sums, product.taps, true, bias, add_taps);
    HWY_UNROLL(8)
    for (int i = 0; i < kLines; ++i) {
      hn::Store(sums[i][0], kTag, product.sums + ((first_line + i) * kLine) + lane);
    }
  }
}

template <int... kFewer>
void multiply_lines_in_blocks(const LineProduct& product,
                              std::integer_sequence<int, kFewer...> /*sizes*/) {
  constexpr std::array kBySize = {multiply_some_lines<kFewer + 1>...};
  const EvenSplit split(static_cast<unsigned>(product.lines), kBySize.size());
  std::int64_t line = 0;
  for (; line < std::int64_t{split.in_longer}; line += split.least + 1)
    kBySize[split.least](product, line);
  for (; line < product.lines; line += split.least) kBySize[split.least - 1](product, line);
}

inline void multiply_lines(const LineProduct& product) {
  multiply_lines_in_blocks(product, std::make_integer_sequence<int, 8>());
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
