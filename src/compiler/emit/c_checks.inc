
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

#define CLAIM(place, first, owners, iteration, check)                                      \
  do {                                                                                     \
    uint token = WORD(block + first) + iteration;                                          \
    uint seen = __atomic_exchange_n(frame + WORD(8) + WORD(block + owners) + place, token, \
                                    __ATOMIC_RELAXED);                                     \
    if (seen >= WORD(block + first) && seen != token) {                                    \
      report_fault(frame, check, 0, 0, 0);                                                 \
      return;                                                                              \
    }                                                                                      \
  } while (0)

#define PLACE int64_t
#define NO_FAULT true
