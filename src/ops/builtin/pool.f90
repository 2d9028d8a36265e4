! An iteration takes `lanes` neighbouring channels: one on a GPU, and some vectors' worth on a CPU.
module pooling
  use device, only: lanes
  use functions, only: lost_in_sum, maximum
  implicit none (type, external)
  private
  public :: pool

  ! A longer sum is added in blocks of so many taps. Each starts with what rounding took from the one before.
  integer, parameter :: block_taps = 32
contains
  !> A window's largest element, or its mean. The mean's divisor counts the taps from `first` to `last`
  !> along each axis, which may include padding. The channels of x and y may be slices of wider pixels.
  subroutine pool(x, y, channels, x_first, x_pitch, y_first, y_pitch, images, takes_largest, start, &
                  width, out_width, kernel_x, stride_x, dilation_x, pad_x, first_x, last_x, &
                  height, out_height, kernel_y, stride_y, dilation_y, pad_y, first_y, last_y)
    integer, value :: channels, x_first, x_pitch, y_first, y_pitch, images
    logical, value :: takes_largest
    real, value :: start
    integer, value :: width, out_width, kernel_x, stride_x, dilation_x, pad_x, first_x, last_x
    integer, value :: height, out_height, kernel_y, stride_y, dilation_y, pad_y, first_y, last_y
    real, intent(in) :: x(0:x_pitch - 1, 0:width - 1, 0:height - 1, images)
    real, intent(inout) :: y(0:y_pitch - 1, 0:out_width - 1, 0:out_height - 1, images)
    real :: total(0:lanes - 1), blocks(0:lanes - 1), next
    logical :: is_inside, is_long
    integer :: run, column, row, image, last, counted, tap_x, tap_y, i, j, near_i, near_j, l

    do concurrent (run=0:(channels - 1)/lanes, column=0:out_width - 1, row=0:out_height - 1, image=1:images) &
      local(total, blocks)
      last = merge(0, min(lanes, channels - run*lanes) - 1, lanes == 1)
      total(:last) = start
      is_long = .not. takes_largest .and. kernel_x*kernel_y > block_taps
      if (is_long) blocks(:last) = 0
      counted = 0
      do tap_y = 0, kernel_y - 1
        j = row*stride_y + tap_y*dilation_y - pad_y
        do tap_x = 0, kernel_x - 1
          i = column*stride_x + tap_x*dilation_x - pad_x
          if (i >= first_x .and. i <= last_x .and. j >= first_y .and. j <= last_y) counted = counted + 1
          is_inside = i >= 0 .and. i < width .and. j >= 0 .and. j < height
          ! Padding reads the nearest element and drops it, so that no load waits behind a branch.
          near_i = min(max(i, 0), width - 1)
          near_j = min(max(j, 0), height - 1)
          do l = 0, last
            next = x(x_first + run*lanes + l, near_i, near_j, image)
            next = merge(next, start, is_inside)
            total(l) = merge(maximum(total(l), next), total(l) + next, takes_largest)
          end do
          if (.not. is_long) cycle
          if (mod(tap_y*kernel_x + tap_x + 1, block_taps) == 0) then
            do l = 0, last
              next = total(l)
              total(l) = lost_in_sum(blocks(l), next)
              blocks(l) = blocks(l) + next
            end do
          end if
        end do
      end do
      if (is_long) total(:last) = blocks(:last) + total(:last)
      do l = 0, last
        y(y_first + run*lanes + l, column, row, image) = merge(total(l), total(l)/max(counted, 1), takes_largest)
      end do
    end do
  end subroutine pool
end module pooling
