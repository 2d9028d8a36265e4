// Moving elements between tensors and scratch memory. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Where the hardware cannot convert float16, Highway's emulation mishandles infinity and NaN.
constexpr bool kConvertsHalves = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2;

template <std::size_t kCount, class From, class To>
HWY_INLINE void move_vector(const From* from, To* to) {
  constexpr hn::CappedTag<float, kCount> kFloats;
  constexpr hn::Rebind<hwy::float16_t, hn::CappedTag<float, kCount>> kHalves;
  if constexpr (std::is_same_v<From, To>) {
    hn::StoreU(hn::LoadU(kFloats, from), kFloats, to);
  } else if constexpr (!kConvertsHalves || kCount < 4) {
    std::transform(from, from + kCount, to, [](From value) { return static_cast<To>(value); });
  } else if constexpr (std::is_same_v<From, Half>) {
    const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, to);
  } else {
    const auto halves = hn::DemoteTo(kHalves, hn::LoadU(kFloats, from));
    hn::StoreU(halves, kHalves, reinterpret_cast<hwy::float16_t*>(to));
  }
}

using Steps = std::array<std::int64_t, 3>;

// Uses the widest vector that a row holds. The last one of a row overlaps the one before, so that
// there is no tail and no access past the end.
template <class From, class To, std::size_t kCount = hn::MaxLanes(hn::ScalableTag<float>())>
void move_rows(Steps extents, const From* from, Steps from_strides, To* to, Steps to_strides) {
  const std::int64_t last = extents[2] - std::int64_t{kCount};
  if constexpr (kCount > 1) {
    if (last < 0) {
      move_rows<From, To, kCount / 2>(extents, from, from_strides, to, to_strides);
      return;
    }
  }
  for (std::int64_t block = 0; block < extents[0]; ++block) {
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      const From* const source = from + (block * from_strides[0]) + (row * from_strides[1]);
      To* const target = to + (block * to_strides[0]) + (row * to_strides[1]);
      for (std::int64_t i = 0; i < last; i += kCount) move_vector<kCount>(source + i, target + i);
      move_vector<kCount>(source + last, target + last);
    }
  }
}

// The first of every `kStride` floats, or the last.
template <std::int64_t kStride, bool kLast, class Tag>
HWY_INLINE hn::Vec<Tag> pick(Tag tag, const float* from) {
  if constexpr (kStride == 1) {
    return hn::LoadU(tag, from);
  } else {
    const auto lower = pick<kStride / 2, kLast>(tag, from);
    const auto upper = pick<kStride / 2, kLast>(tag, from + (kStride / 2 * hn::MaxLanes(tag)));
    return kLast ? ConcatOdd(tag, upper, lower) : ConcatEven(tag, upper, lower);
  }
}

// For a stride that is a power of two. Returns false if the box has another, or rows too short for
// a vector. The last vector of a row starts early, so that it ends with the row.
template <std::int64_t kStride, std::size_t kCount = hn::MaxLanes(hn::ScalableTag<float>())>
bool load_strided(const Box& box, const float* tensor, float* scratch) {
  if (box.tensor_strides[2] != kStride) return false;
  if constexpr (kCount >= 4) {
    constexpr hn::CappedTag<float, kCount> kTag;
    const auto [extents, from, to] = box;
    const std::int64_t last = extents[2] - std::int64_t{kCount};
    if (last <= 0) return load_strided<kStride, kCount / 2>(box, tensor, scratch);
    for (std::int64_t block = 0; block < extents[0]; ++block) {
      for (std::int64_t row = 0; row < extents[1]; ++row) {
        const float* const source = tensor + (block * from[0]) + (row * from[1]);
        float* const target = scratch + (block * to[0]) + (row * to[1]);
        for (std::int64_t i = 0; i < last; i += kCount)
          hn::StoreU(pick<kStride, false>(kTag, source + (kStride * i)), kTag, target + i);
        hn::StoreU(pick<kStride, true>(kTag, source + (kStride * (last - 1)) + 1), kTag,
                   target + last);
      }
    }
  }
  return kCount >= 4;
}

template <class Element>
void load_as(const Box& box, const Element* tensor, float* scratch) {
  const auto [extents, from, to] = box;
  if (from[2] == 1) {
    move_rows(extents, tensor, from, scratch, to);
    return;
  }
  for (std::int64_t block = 0; block < extents[0]; ++block) {
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      const Element* const source = tensor + (block * from[0]) + (row * from[1]);
      float* const target = scratch + (block * to[0]) + (row * to[1]);
      for (std::int64_t i = 0; i < extents[2]; ++i) {
        target[i] = static_cast<float>(source[i * from[2]]);
      }
    }
  }
}

inline void load(const Box& box, const void* tensor, DType dtype, float* scratch) {
  if (dtype == DType::float16) {
    load_as(box, static_cast<const Half*>(tensor), scratch);
  } else {
    const auto* const floats = static_cast<const float*>(tensor);
    if (!load_strided<2>(box, floats, scratch) && !load_strided<4>(box, floats, scratch))
      load_as(box, floats, scratch);
  }
}

inline void store(const Box& box, const float* scratch, void* tensor, DType dtype) {
  const auto [extents, to, from] = box;
  if (dtype == DType::float16) {
    move_rows(extents, scratch, from, static_cast<Half*>(tensor), to);
  } else {
    move_rows(extents, scratch, from, static_cast<float*>(tensor), to);
  }
}

inline void transpose(const float* from, std::int64_t rows, std::int64_t columns, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (std::int64_t i = 0; i < rows * columns; ++i)
    to[(i % columns * rows) + (i / columns)] = from[i];
#else
  constexpr hn::Full128<float> kTag;
  for (std::int64_t row = 0; row < rows; row += 4) {
    for (std::int64_t column = 0; column < columns; column += 4) {
      const float* const source = from + (row * columns) + column;
      float* const target = to + (column * rows) + row;
      const auto a = hn::Load(kTag, source);
      const auto b = hn::Load(kTag, source + columns);
      const auto c = hn::Load(kTag, source + (2 * columns));
      const auto d = hn::Load(kTag, source + (3 * columns));
      const auto ac_low = hn::InterleaveLower(kTag, a, c);
      const auto bd_low = hn::InterleaveLower(kTag, b, d);
      const auto ac_high = hn::InterleaveUpper(kTag, a, c);
      const auto bd_high = hn::InterleaveUpper(kTag, b, d);
      hn::Store(hn::InterleaveLower(kTag, ac_low, bd_low), kTag, target);
      hn::Store(hn::InterleaveUpper(kTag, ac_low, bd_low), kTag, target + rows);
      hn::Store(hn::InterleaveLower(kTag, ac_high, bd_high), kTag, target + (2 * rows));
      hn::Store(hn::InterleaveUpper(kTag, ac_high, bd_high), kTag, target + (3 * rows));
    }
  }
#endif
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
