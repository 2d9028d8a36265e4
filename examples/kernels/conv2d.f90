module convolution
  use sporkle_kernel, only: barrier, group_index, thread_index
  implicit none (type, external)
  private
  public :: conv2d
  integer, parameter :: side = 16, taps = 3, filters_at_once = 8
contains
  ! A 3 x 3 convolution of x(width, height, channels) with w(3, 3, channels, filters), padded with
  ! zeros. A workgroup makes a square of pixels for several filters, from one channel's patch at a time.
  !@kernel(local_size=[side, side], groups=[parts(width, side), parts(height, side), parts(filters, filters_at_once)])
  subroutine conv2d(width, height, channels, filters, x, w, y)
    integer, intent(in) :: width, height, channels, filters
    real, intent(in) :: x(width, height, channels), w(taps, taps, channels, filters)
    real, intent(out) :: y(width, height, filters)
    real :: patch(0:side + 1, 0:side + 1)
    !@shared patch
    real :: sums(filters_at_once)
    integer :: i, j, left, top, first, channel, f, u, v

    i = thread_index(1)
    j = thread_index(2)
    left = (group_index(1) - 1)*side
    top = (group_index(2) - 1)*side
    first = (group_index(3) - 1)*filters_at_once
    sums = 0
    do channel = 1, channels
      do v = j - 1, side + 1, side
        do u = i - 1, side + 1, side
          patch(u, v) = 0
          if (is_inside(left + u, top + v)) patch(u, v) = x(left + u, top + v, channel)
        end do
      end do
      call barrier()
      do f = 1, filters_at_once
        do v = 1, taps
          do u = 1, taps
            sums(f) = sums(f) + patch(i + u - 2, j + v - 2)*w(u, v, channel, min(first + f, filters))
          end do
        end do
      end do
      call barrier()
    end do
    do f = 1, filters_at_once
      if (is_inside(left + i, top + j) .and. first + f <= filters) y(left + i, top + j, first + f) = sums(f)
    end do

  contains

    pure logical function is_inside(column, row)
      integer, intent(in) :: column, row
      is_inside = column >= 1 .and. column <= width .and. row >= 1 .and. row <= height
    end function is_inside
  end subroutine conv2d

  pure integer function parts(extent, part)
    integer, intent(in) :: extent, part
    parts = (extent + part - 1)/part
  end function parts
end module convolution
