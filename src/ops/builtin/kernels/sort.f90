! A stable merge sort. The first pass sorts short runs by insertion, and each later one merges pairs of runs, of which
! many threads make a piece each. Every run is cut to the items that are wanted, so a few of many cost little.
module sorting
  use device, only: lanes
  implicit none (type, external)
  private
  public :: sort

  ! What the words of x stand for. 0 is int32.
  integer, parameter :: real32 = 1, int64 = 2, uint64 = 3, real64 = 4
  integer, parameter :: first_run = 8, piece_items = merge(8, 1024, lanes == 1)
  ! If no more are wanted, a CPU finds those of a long run soonest by insertion. The second is for long rows.
  integer, parameter :: few = 64, few_of_many = 512
contains
  !> Sorts each row, and leaves its first `keep` items at its start, in the half 0 of `keys` and `order`. `flip` is -1
  !> for a descending order, and else 0.
  subroutine sort(x, keys, order, words, length, rows, keep, encoding, flip, passes, pass)
    integer, value :: words, length, rows, keep, encoding, flip, passes, pass
    integer, intent(in) :: x(0:words - 1, 0:length*rows - 1)
    integer, intent(inout) :: keys(0:length*rows - 1, 0:1), order(0:length*rows - 1, 0:1)
    integer :: skipped, stage, span, half, pieces, runs, lines, piece, run, row
    logical :: inserts, is_skipped

    ! A CPU's first pass does the work of several.
    inserts = keep <= max(few, min(few_of_many, length/32))
    skipped = min(merge(0, merge(12, 1, inserts), lanes == 1), passes - 1)
    is_skipped = pass > 0 .and. pass <= skipped
    stage = max(pass, skipped)
    span = shiftl(first_run, stage)
    half = iand(passes - 1 - stage, 1)
    pieces = merge(1, (min(keep, span) - 1)/piece_items + 1, pass <= skipped)
    runs = merge(1, (length - 1)/span + 1, is_skipped)
    lines = merge(1, rows, is_skipped)
    do concurrent (piece=0:pieces - 1, run=0:runs - 1, row=0:lines - 1)
      if (pass == 0) then
        call insert_items(row*length + run*span, min(span, length - run*span))
      else if (.not. is_skipped) then
        call merge_piece(row*length + run*span, min(span, length - run*span), piece*piece_items)
      end if
    end do
  contains
    !> A word of an item, from the most significant on, as an integer that sorts as the item does.
    pure integer function key_of(item, word)
      integer, intent(in) :: item, word
      integer, parameter :: infinity = int(z'7f800000')
      integer :: bits, magnitude
      bits = x(merge(ieor(word, 1), word, encoding >= int64), item)
      if (encoding == real32) then
        magnitude = ibclr(bits, 31)
        bits = merge(infinity + 1, merge(-magnitude, magnitude, bits < 0), magnitude > infinity)
      else if (encoding == real64) then
        bits = key_of_real64(x(iand(word, -2), item), x(ior(word, 1), item), btest(word, 0))
      else if (encoding == uint64 .or. (encoding == int64 .and. btest(word, 0))) then
        bits = ieor(bits, shiftl(1, 31))
      end if
      key_of = ieor(bits, flip)
    end function key_of

    !> Whether an item, whose first key is given, comes strictly before the one at a place of a half.
    pure logical function precedes(key, item, place, side)
      integer, intent(in) :: key, item, place, side
      integer :: own, other, word
      own = key
      other = keys(place, side)
      word = 1
      do while (own == other .and. word < words)
        own = key_of(item, word)
        other = key_of(order(place, side), word)
        word = word + 1
      end do
      precedes = own < other
    end function precedes

    subroutine insert_items(start, items)
      integer, intent(in) :: start, items
      integer :: item, key, place, worst
      worst = huge(worst)
      do item = start, start + items - 1
        key = key_of(item, 0)
        if (key > worst) cycle
        place = min(item, start + keep)
        do while (place > start)
          if (.not. precedes(key, item, place - 1, half)) exit
          if (place < start + keep) then
            keys(place, half) = keys(place - 1, half)
            order(place, half) = order(place - 1, half)
          end if
          place = place - 1
        end do
        if (place < start + keep) then
          keys(place, half) = key
          order(place, half) = item
        end if
        if (item >= start + keep - 1) worst = keys(start + keep - 1, half)
      end do
    end subroutine insert_items

    !> A binary search finds how many of the `first` items before the piece come from the left run.
    subroutine merge_piece(start, items, first)
      integer, intent(in) :: start, items, first
      integer :: side, right_start, left_end, right_end, left, right, high, middle, place, last, ahead, source
      logical :: takes_right
      side = 1 - half
      right_start = start + min(span/2, items)
      left_end = min(right_start, start + keep)
      right_end = min(start + items, right_start + keep)
      left = start + max(0, first - (right_end - right_start))
      high = min(start + first, left_end)
      do while (left < high)
        middle = left + (high - left)/2
        right = right_start + first - 1 - (middle - start)
        if (precedes(keys(right, side), order(right, side), middle, side)) then
          high = middle
        else
          left = middle + 1
        end if
      end do
      right = right_start + first - (left - start)
      place = start + first
      last = start + min(first + piece_items, keep, items) - 1
      ! Runs that are in order already, as equal keys and the targets of a slice are, need only be copied.
      ahead = min(left_end - left, last - place + 1)
      if (lanes > 1 .and. ahead > 0 .and. right < right_end) then
        if (.not. precedes(keys(right, side), order(right, side), left + ahead - 1, side)) then
          call copy_items(left, place, ahead)
        end if
      end if
      if (lanes > 1 .and. left == left_end) call copy_items(right, place, last - place + 1)
      do while (place <= last)
        takes_right = left >= left_end
        if (left < left_end .and. right < right_end) then
          takes_right = precedes(keys(right, side), order(right, side), left, side)
        end if
        source = merge(right, left, takes_right)
        keys(place, half) = keys(source, side)
        order(place, half) = order(source, side)
        right = right + merge(1, 0, takes_right)
        left = left + merge(0, 1, takes_right)
        place = place + 1
      end do
    end subroutine merge_piece

    !> From the other half. It moves both places on.
    subroutine copy_items(source, place, items)
      integer, intent(inout) :: source, place
      integer, value :: items
      integer :: k
      do k = 0, items - 1
        keys(place + k, half) = keys(source + k, 1 - half)
        order(place + k, half) = order(source + k, 1 - half)
      end do
      source = source + max(items, 0)
      place = place + max(items, 0)
    end subroutine copy_items
  end subroutine sort

  !> One of the two keys of a float64.
  pure integer function key_of_real64(low, high, is_second)
    integer, intent(in) :: low, high
    logical, intent(in) :: is_second
    integer, parameter :: infinity = int(z'7ff00000')
    integer :: magnitude, sign_mask
    magnitude = ibclr(high, 31)
    sign_mask = merge(-1, 0, high < 0 .and. ior(magnitude, low) /= 0)
    key_of_real64 = ieor(merge(ieor(low, shiftl(1, 31)), magnitude, is_second), sign_mask)
    if (ior(magnitude, merge(1, 0, low /= 0)) > infinity) key_of_real64 = huge(low)
  end function key_of_real64
end module sorting
