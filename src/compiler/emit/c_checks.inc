
// The words are those of ir::frame. The first fault stays, and each ends its workgroup.
__attribute__((cold, noinline)) static void report_fault(uint* frame, uint check, int offset,
                                                         int extent, int lower_bound) {
  if (!__sync_bool_compare_and_swap(frame, 0, check)) return;
  frame[1] = offset;
  frame[2] = extent;
  frame[3] = lower_bound;
}

#define WITHIN(offset, extent, lower_bound, check)             \
  ({                                                           \
    int tested = offset;                                       \
    if (__builtin_expect((uint)tested >= (uint)(extent), 0)) { \
      report_fault(frame, check, tested, extent, lower_bound); \
      return;                                                  \
    }                                                          \
    tested;                                                    \
  })

static inline bool claim(uint* owner, uint first, uint claimant, uint use) {
  uint wanted, seen = __atomic_load_n(owner, __ATOMIC_RELAXED);
  do {
    wanted = next_owner_i32(seen, first, claimant, use);
  } while (wanted != 0 && wanted != seen &&
           !__atomic_compare_exchange_n(owner, &seen, wanted, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return wanted != 0;
}

// A workgroup's threads take turns.
static inline bool claim_nearby(uint* owner, uint first, uint claimant, uint use) {
  *owner = next_owner_i32(*owner, first, claimant, use);
  return *owner != 0;
}

#define CLAIM_BY(function, words, place, start, first, claimant, use, check) \
  ({                                                                         \
    int64_t claimed = place;                                                 \
    if (!function(words + (start) + claimed, first, claimant, use)) {        \
      report_fault(frame, check, 0, 0, 0);                                   \
      return;                                                                \
    }                                                                        \
    claimed;                                                                 \
  })
#define CLAIM(...) CLAIM_BY(claim, frame, __VA_ARGS__)
#define CLAIM_NEARBY(...) CLAIM_BY(claim_nearby, workgroup->owners, __VA_ARGS__)

#define BLOCK block
#define PLACE int64_t
#define NO_FAULT true
