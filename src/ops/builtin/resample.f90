! Weighted sums along the middle axis, by a table. It serves resizing, padding, gathering and LRN.
module resampling
  use device, only: lanes
  use functions, only: lost_in_sum
  implicit none (type, external)
  private
  public :: resample

  ! A longer sum is added in blocks of so many taps. Each starts with what rounding took from the one before.
  integer, parameter :: block_taps = 2**5
contains
  !> A negative source stands for the value `fill`. The inner axis of y may be a slice of a longer one.
  subroutine resample(x, sources, weights, y, inner, y_first, y_pitch, length, out_length, outer, taps, fill)
    integer, value :: inner, y_first, y_pitch, length, out_length, outer, taps
    real, value :: fill
    real, intent(in) :: x(0:inner - 1, 0:length - 1, outer), weights(taps, out_length)
    integer, intent(in) :: sources(taps, out_length)
    real, intent(inout) :: y(0:y_pitch - 1, out_length, outer)
    real :: total(0:lanes - 1), blocks(0:lanes - 1), weight, part
    integer :: run, j, o, last, tap, source, l

    do concurrent (run=0:(inner - 1)/lanes, j=1:out_length, o=1:outer) local(total, blocks)
      last = merge(0, min(lanes, inner - run*lanes) - 1, lanes == 1)
      total(:last) = 0
      if (taps >= block_taps) blocks(:last) = 0
      do tap = 1, taps
        if (iand(tap, block_taps - 1) == 0) then
          do l = 0, last
            part = total(l)
            total(l) = lost_in_sum(blocks(l), part)
            blocks(l) = blocks(l) + part
          end do
        end if
        source = sources(tap, j)
        weight = weights(tap, j)
        if (weight == 0) cycle
        if (source < 0) then
          total(:last) = total(:last) + weight*fill
        else
          do l = 0, last
            total(l) = total(l) + weight*x(run*lanes + l, source, o)
          end do
        end if
      end do
      if (taps >= block_taps) total(:last) = blocks(:last) + total(:last)
      do l = 0, last
        y(y_first + run*lanes + l, j, o) = total(l)
      end do
    end do
  end subroutine resample
end module resampling
