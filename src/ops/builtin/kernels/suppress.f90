! Greedy non-maximum suppression, a block of boxes in each pass. Every thread works out which boxes of the block stay,
! from bits that the first pass has left, and then strikes out those of its own later boxes that they overlap.
module suppressing
  use device, only: lanes
  implicit none (type, external)
  private
  public :: suppress

  integer, parameter :: block_boxes = 32, own_boxes = merge(1, 2048, lanes == 1)
contains
  !> A row is one class of one batch. `order` has its boxes by falling score, as offsets in all the rows, and with the
  !> candidates first. Such offsets of up to `most` boxes go to `chosen`.
  !>
  !> A box's mark has a bit for each earlier box of its block that it overlaps, and its own once it is struck out.
  !> `totals` counts the boxes that stay, up to and including each block.
  subroutine suppress(boxes, is_candidate, order, threshold, chosen, marks, totals, &
                      length, classes, rows, most, is_centred, blocks, pass)
    integer, value :: length, classes, rows, most, blocks, pass
    logical, value :: is_centred
    real, intent(in) :: boxes(4, 0:length - 1, 0:rows/classes - 1), threshold(1)
    integer, intent(in) :: is_candidate(0:length*rows - 1), order(0:length - 1, 0:rows - 1)
    integer, intent(inout) :: chosen(0:most - 1, 0:rows - 1), marks(0:length - 1, 0:rows - 1)
    integer, intent(inout) :: totals(0:blocks - 1, 0:rows - 1)
    integer :: start, run, row

    start = max(pass - 1, 0)*block_boxes
    do concurrent (run=0:(length - start - 1)/own_boxes, row=0:rows - 1)
      if (pass == 0) then
        call mark_overlaps(row, run*own_boxes, min(run*own_boxes + own_boxes, length) - 1)
      else
        call strike_out(row, start + run*own_boxes, min(start + run*own_boxes + own_boxes, length) - 1)
      end if
    end do
  contains
    !> Gives the corners of the box at a place of a row's order.
    subroutine load(row, place, top, left, bottom, right)
      integer, intent(in) :: row, place
      real, intent(out) :: top, left, bottom, right
      real :: a, b, c, d
      integer :: box
      box = order(place, row) - row*length
      a = boxes(1, box, row/classes)
      b = boxes(2, box, row/classes)
      c = boxes(3, box, row/classes)
      d = boxes(4, box, row/classes)
      top = merge(a - 0.5*c, min(a, c), is_centred)
      left = merge(b - 0.5*d, min(b, d), is_centred)
      bottom = merge(a + 0.5*c, max(a, c), is_centred)
      right = merge(b + 0.5*d, max(b, d), is_centred)
    end subroutine load

    subroutine mark_overlaps(row, first, last)
      integer, intent(in) :: row, first, last
      real :: top, left, bottom, right, a, b, c, d
      integer :: place, bit, mark
      do place = first, last
        if (is_candidate(order(place, row)) == 0) exit
        call load(row, place, top, left, bottom, right)
        mark = 0
        do bit = 0, mod(place, block_boxes) - 1
          call load(row, place - mod(place, block_boxes) + bit, a, b, c, d)
          if (overlap(top, left, bottom, right, a, b, c, d, threshold(1))) mark = ibset(mark, bit)
        end do
        marks(place, row) = mark
      end do
    end subroutine mark_overlaps

    !> The thread whose boxes begin with the block's also records those that stay.
    subroutine strike_out(row, first, last)
      integer, intent(in) :: row, first, last
      real :: corners(0:block_boxes - 1, 4), top, left, bottom, right, limit
      integer :: before, staying, kept, place, k, hits
      if (is_candidate(order(first, row)) == 0) return
      if (first == last .and. first > start) then
        if (first < start + block_boxes .or. btest(marks(first, row), mod(first, block_boxes))) return
      end if
      before = 0
      if (pass > 1) before = totals(pass - 2, row)
      staying = 0
      kept = 0
      do place = start, min(start + block_boxes, length) - 1
        if (before + kept == most .or. is_candidate(order(place, row)) == 0) exit
        if (iand(marks(place, row), ibset(staying, place - start)) /= 0) cycle
        staying = ibset(staying, place - start)
        if (first == start) chosen(before + kept, row) = order(place, row)
        call load(row, place, corners(kept, 1), corners(kept, 2), corners(kept, 3), corners(kept, 4))
        kept = kept + 1
      end do
      if (first == start) totals(pass - 1, row) = before + kept
      if (kept == 0 .or. before + kept == most) return
      limit = threshold(1)
      do place = max(first, start + block_boxes), last
        if (is_candidate(order(place, row)) == 0) exit
        if (btest(marks(place, row), mod(place, block_boxes))) cycle
        call load(row, place, top, left, bottom, right)
        hits = 0
        do k = 0, kept - 1
          hits = hits + merge(1, 0, overlap(top, left, bottom, right, corners(k, 1), corners(k, 2), corners(k, 3), &
                                            corners(k, 4), limit))
        end do
        if (hits > 0) marks(place, row) = ibset(marks(place, row), mod(place, block_boxes))
      end do
    end subroutine strike_out
  end subroutine suppress

  !> Whether the intersection of two boxes is more than `threshold` times their union.
  pure logical function overlap(top, left, bottom, right, other_top, other_left, other_bottom, other_right, threshold)
    real, intent(in) :: top, left, bottom, right, other_top, other_left, other_bottom, other_right, threshold
    real :: shared, both
    shared = area(max(top, other_top), max(left, other_left), min(bottom, other_bottom), min(right, other_right))
    both = area(top, left, bottom, right) + area(other_top, other_left, other_bottom, other_right) - shared
    overlap = shared/both > max(threshold, 0.0)
  end function overlap

  !> It is rounded on every device, and not fused into a sum, so that a threshold that is met exactly is not passed.
  pure real function area(top, left, bottom, right)
    real, intent(in) :: top, left, bottom, right
    area = max(max(bottom - top, 0.0)*(right - left), 0.0)
  end function area
end module suppressing
