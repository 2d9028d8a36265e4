// Moving elements between tensors and scratch memory. Part of simd.cpp, once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace sporkle::conv::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Where the hardware cannot convert float16, Highway's emulation mishandles infinity and NaN.
constexpr bool kConvertsHalves = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2;

template <class Tag, class From>
HWY_INLINE hn::Vec<Tag> load_floats(Tag tag, const From* from) {
  if constexpr (std::is_same_v<From, float>) {
    return hn::LoadU(tag, from);
  } else if constexpr (kConvertsHalves && hn::MaxLanes(Tag()) >= 4) {
    constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
    return hn::PromoteTo(tag, hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    std::array<float, hn::MaxLanes(Tag())> lanes;
    std::transform(from, from + lanes.size(), lanes.data(),
                   [](From x) { return static_cast<float>(x); });
    return hn::LoadU(tag, lanes.data());
  }
}

template <class Tag, class To>
HWY_INLINE void store_floats(hn::Vec<Tag> floats, Tag tag, To* to) {
  if constexpr (std::is_same_v<To, float>) {
    hn::StoreU(floats, tag, to);
  } else if constexpr (kConvertsHalves && hn::MaxLanes(Tag()) >= 4) {
    constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
    hn::StoreU(hn::DemoteTo(kHalves, floats), kHalves, reinterpret_cast<hwy::float16_t*>(to));
  } else {
    std::array<float, hn::MaxLanes(Tag())> lanes;
    hn::StoreU(floats, tag, lanes.data());
    std::ranges::transform(lanes, to, [](float x) { return static_cast<To>(x); });
  }
}

using Steps = std::array<std::int64_t, 3>;

template <class From, class To>
struct Move {
  // Puts at `place` an outer axis along which `strides` is contiguous, if there is one.
  void bring_inwards(const Steps& strides, std::size_t place) {
    for (std::size_t axis = 0; axis < place; ++axis) {
      if (strides[axis] != 1 || extents[axis] == 1) continue;
      for (Steps* steps : {&extents, &from_strides, &to_strides})
        std::swap((*steps)[axis], (*steps)[place]);
    }
  }

  Steps extents;
  const From* from;
  Steps from_strides;
  To* to;
  Steps to_strides;
};

// Uses the widest vector that a row holds. The last one of a row overlaps the one before, so that
// there is no tail and no access past the end.
template <std::size_t kCount = kLanes, class From, class To>
void move_rows(const Move<From, To>& move) {
  constexpr hn::CappedTag<float, kCount> kTag;
  const auto [extents, from, from_strides, to, to_strides] = move;
  const std::int64_t last = extents[2] - std::int64_t{kCount};
  if constexpr (kCount > 1) {
    if (last < 0) {
      move_rows<kCount / 2>(move);
      return;
    }
  }
  for (std::int64_t block = 0; block < extents[0]; ++block) {
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      const From* const source = from + (block * from_strides[0]) + (row * from_strides[1]);
      To* const target = to + (block * to_strides[0]) + (row * to_strides[1]);
      for (std::int64_t i = 0; i < last; i += kCount)
        store_floats(load_floats(kTag, source + i), kTag, target + i);
      store_floats(load_floats(kTag, source + last), kTag, target + last);
    }
  }
}

// Four neighbours from each of several places, `step` apart.
template <class Tag, class From>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const From* from, std::int64_t step) {
  constexpr auto kQuads = static_cast<std::int64_t>(hn::MaxLanes(Tag()) / 4);
  if constexpr (kQuads == 1) {
    return load_floats(tag, from);
  } else {
    constexpr hn::Half<Tag> kHalf;
    return Combine(tag, load_quads(kHalf, from + (kQuads / 2 * step), step),
                   load_quads(kHalf, from, step));
  }
}

// Four columns of a vector's worth of rows. The loads do what would be shuffles across a vector.
template <class Tag, class From, class To>
HWY_INLINE void transpose_quads(Tag tag, const From* from, std::int64_t from_pitch, To* to,
                                std::int64_t to_pitch) {
  const auto a = load_quads(tag, from, 4 * from_pitch);
  const auto b = load_quads(tag, from + from_pitch, 4 * from_pitch);
  const auto c = load_quads(tag, from + (2 * from_pitch), 4 * from_pitch);
  const auto d = load_quads(tag, from + (3 * from_pitch), 4 * from_pitch);
  const auto ac_low = InterleaveLower(tag, a, c);
  const auto bd_low = InterleaveLower(tag, b, d);
  const auto ac_high = InterleaveUpper(tag, a, c);
  const auto bd_high = InterleaveUpper(tag, b, d);
  store_floats(InterleaveLower(tag, ac_low, bd_low), tag, to);
  store_floats(InterleaveUpper(tag, ac_low, bd_low), tag, to + to_pitch);
  store_floats(InterleaveLower(tag, ac_high, bd_high), tag, to + (2 * to_pitch));
  store_floats(InterleaveUpper(tag, ac_high, bd_high), tag, to + (3 * to_pitch));
}

// The source is contiguous along the middle axis, and the target along the last. Returns false if
// either is too short. Both end by overlapping, as in move_rows.
template <std::size_t kCount = kLanes, class From, class To>
bool move_transposed(const Move<From, To>& move) {
  if constexpr (kCount >= 4) {
    constexpr hn::CappedTag<float, kCount> kTag;
    const auto [extents, from, from_strides, to, to_strides] = move;
    const std::int64_t last_quad = extents[1] - 4;
    const std::int64_t last = extents[2] - std::int64_t{kCount};
    if (last < 0 || last_quad < 0) return move_transposed<kCount / 2>(move);
    for (std::int64_t block = 0; block < extents[0]; ++block) {
      for (std::int64_t next_quad = 0; next_quad < extents[1]; next_quad += 4) {
        const std::int64_t quad = std::min(next_quad, last_quad);
        const From* const source = from + (block * from_strides[0]) + quad;
        To* const target = to + (block * to_strides[0]) + (quad * to_strides[1]);
        for (std::int64_t next = 0; next < extents[2]; next += kCount) {
          const std::int64_t i = std::min(next, last);
          transpose_quads(kTag, source + (i * from_strides[2]), from_strides[2], target + i,
                          to_strides[1]);
        }
      }
    }
  }
  return kCount >= 4;
}

template <class From, class To>
void move_box(Move<From, To> move) {
  auto& [extents, from, from_strides, to, to_strides] = move;
  if (from_strides[2] == 1 && to_strides[2] == 1) {
    move_rows(move);
    return;
  }
  move.bring_inwards(to_strides, 2);
  move.bring_inwards(from_strides, 1);
  if (from_strides[1] == 1 && to_strides[2] == 1 && move_transposed(move)) return;
  for (std::int64_t block = 0; block < extents[0]; ++block) {
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      const From* const source = from + (block * from_strides[0]) + (row * from_strides[1]);
      To* const target = to + (block * to_strides[0]) + (row * to_strides[1]);
      for (std::int64_t i = 0; i < extents[2]; ++i)
        target[i * to_strides[2]] = static_cast<To>(source[i * from_strides[2]]);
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

inline void load(const Box& box, const void* tensor, DType dtype, float* scratch) {
  const auto [extents, from, to] = box;
  if (dtype == DType::float16) {
    move_box<Half, float>({extents, static_cast<const Half*>(tensor), from, scratch, to});
    return;
  }
  const auto* const floats = static_cast<const float*>(tensor);
  if (!load_strided<2>(box, floats, scratch) && !load_strided<4>(box, floats, scratch))
    move_box<float, float>({extents, floats, from, scratch, to});
}

inline void store(const Box& box, const float* scratch, void* tensor, DType dtype) {
  const auto [extents, to, from] = box;
  if (dtype == DType::float16) {
    move_box<float, Half>({extents, scratch, from, static_cast<Half*>(tensor), to});
  } else {
    move_box<float, float>({extents, scratch, from, static_cast<float*>(tensor), to});
  }
}

}  // namespace sporkle::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
