! A cache of keys or values, in which each sequence has its own length.
module cache_appending
  use device, only: lanes
  implicit none (type, external)
  private
  public :: append_to_cache
contains
  !> Gives the first `starts(b)` rows of the past, then the new rows, and then zeros.
  subroutine append_to_cache(past, new, starts, y, width, kept, added, capacity, heads, batch)
    integer, value :: width, kept, added, capacity, heads, batch
    real, intent(in) :: past(0:width - 1, 0:kept - 1, heads, batch), new(0:width - 1, 0:added - 1, heads, batch)
    integer, intent(in) :: starts(batch)
    real, intent(out) :: y(0:width - 1, 0:capacity - 1, heads, batch)
    integer :: run, row, h, b, first, last, start, l

    do concurrent (run=0:(width - 1)/lanes, row=0:capacity - 1, h=1:heads, b=1:batch)
      first = run*lanes
      last = merge(0, min(lanes, width - first) - 1, lanes == 1)
      start = min(starts(b), kept)
      if (row < start) then
        do l = 0, last
          y(first + l, row, h, b) = past(first + l, row, h, b)
        end do
      else if (row - start < added) then
        do l = 0, last
          y(first + l, row, h, b) = new(first + l, row - start, h, b)
        end do
      else
        do l = 0, last
          y(first + l, row, h, b) = 0
        end do
      end if
    end do
  end subroutine append_to_cache
end module cache_appending
