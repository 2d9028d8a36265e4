! Running totals along the middle axis, in a tree, so that their error hardly grows with the length.
module scanning_reals
  use functions, only: log1p, maximum, minimum
  use tree, only: blocks_at, fan, place_in_level, stride_at
  implicit none (type, external)
  private
  public :: scan_reals

  ! As in builder.hpp.
  integer, parameter :: adding = 0, multiplying = 1, largest = 2, least = 3
contains
  subroutine scan_reals(x, y, inner, length, outer, combining, levels, pass)
    integer, value :: inner, length, outer, combining, levels, pass
    real, intent(in) :: x(inner, 0:length - 1, outer)
    real, intent(inout) :: y(inner, 0:length - 1, outer)
    real :: total, next
    integer :: stride, i, block_number, o, j, at

    stride = stride_at(levels, pass)
    do concurrent (i=1:inner, block_number=0:blocks_at(length, stride) - 1, o=1:outer)
      if (pass < levels) then
        total = 0
        do j = 0, min(fan - 1, (length - 1)/stride - block_number*fan)
          at = place_in_level(block_number*fan + j, stride, length)
          if (pass == 0) then
            next = x(i, at, o)
          else
            next = y(i, at, o)
          end if
          if (j > 0) next = combined(combining, total, next)
          total = next
          y(i, at, o) = total
        end do
      else if (block_number > 0) then
        total = y(i, place_in_level(block_number*fan - 1, stride, length), o)
        do j = 0, min(fan - 1, (length - 1)/stride - block_number*fan) - 1
          at = place_in_level(block_number*fan + j, stride, length)
          y(i, at, o) = combined(combining, total, y(i, at, o))
        end do
      end if
    end do
  end subroutine scan_reals

  pure real function combined(combining, a, b)
    integer, intent(in) :: combining
    real, intent(in) :: a, b
    select case (combining)
    case (adding)
      combined = a + b
    case (multiplying)
      combined = a*b
    case (largest)
      combined = maximum(a, b)
    case (least)
      combined = minimum(a, b)
    case default  ! The logarithm of the sum of the exponentials. Equal infinities have no difference.
      combined = maximum(a, b) + log1p(exp(merge(0.0, -abs(a - b), a == b)))
    end select
  end function combined
end module scanning_reals
