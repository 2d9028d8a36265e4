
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

void CLAIM(int place, uint first, uint owners, uint iteration, uint check) {
  if (!NO_FAULT) return;
  uint word = WORD(8) + WORD(launch_argument + owners) + uint(place);
  uint token = WORD(launch_argument + first) + iteration;
  uint seen = WORD(word);
  if (seen < WORD(launch_argument + first)) {
    uint before = atomicCompSwap(WORD(word), seen, token);
    seen = before == seen ? token : before;
  }
  if (seen != token) fault_check = check;
}

void report_fault() {
  if (NO_FAULT) return;
  if (atomicCompSwap(WORD(0), 0u, fault_check) != 0u) return;
  WORD(1) = uint(fault_offset);
  WORD(2) = uint(fault_extent);
  WORD(3) = uint(fault_lower_bound);
}
