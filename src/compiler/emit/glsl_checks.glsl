
// A thread cannot end at a fault, since others may wait for it at a barrier. It goes on within the
// arrays' bounds, and reports its first fault at the end. The words are those of ir::frame.
uint fault_check = 0u;
int fault_offset = 0;
int fault_extent = 0;
int fault_lower_bound = 0;

#define PLACE int
#define NO_FAULT (fault_check == 0u)

// It uses masks, since a branch would keep a driver from unrolling the loop around it.
int WITHIN(int offset, int extent, int lower_bound, uint check) {
  int strays = -int(uint(offset) >= uint(extent));
  int is_first = strays & -int(NO_FAULT);
  fault_check |= check & uint(is_first);
  fault_offset |= offset & is_first;
  fault_extent |= extent & is_first;
  fault_lower_bound |= lower_bound & is_first;
  return offset & ~strays;
}

#define BLOCK launch_argument
uint phase = 1u;  // The workgroup's first token since its last barrier.

// An owner changes at most twice, and the first look at it may be out of date. So three tries are
// enough, and a software driver counts no loop.
#define TRY_TO_CLAIM(word)                             \
  wanted = next_owner_i32(seen, first, claimant, use); \
  if (wanted != 0u && wanted != seen) {                \
    uint before = atomicCompSwap(word, seen, wanted);  \
    seen = before == seen ? wanted : before;           \
  }
#define CLAIMS(name, words)                                                          \
  int name(int place, uint start, uint first, uint claimant, uint use, uint check) { \
    if (!NO_FAULT) return place;                                                     \
    uint index = start + uint(place);                                                \
    uint wanted, seen = words[index];                                                \
    TRY_TO_CLAIM(words[index])                                                       \
    TRY_TO_CLAIM(words[index])                                                       \
    TRY_TO_CLAIM(words[index])                                                       \
    if (next_owner_i32(seen, first, claimant, use) == 0u) fault_check = check;       \
    return place;                                                                    \
  }

void report_fault() {
  if (NO_FAULT) return;
  if (atomicCompSwap(WORD(0), 0u, fault_check) != 0u) return;
  WORD(1) = uint(fault_offset);
  WORD(2) = uint(fault_extent);
  WORD(3) = uint(fault_lower_bound);
}
