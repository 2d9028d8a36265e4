! One stage of the mean and the variance along the middle axis of x(inner, length, outer), with the parts of
! reduce.f90. Each part's result has four planes: its mean as rounded, that mean's correction, its variance
! and its count. A later stage takes the means as x, and the whole of that result as `earlier`.
!
! The mean of the squares would cancel, so a part is summed about the mean of its first eighth. That is
! within three deviations of its own mean.
module moments_of_parts
  use device, only: lanes
  implicit none (type, external)
  private
  public :: moments

  integer, parameter :: centre = 0, correction = 1, variance = 2, weight = 3
contains
  subroutine moments(x, earlier, y, inner, length, parts, rows, outer, is_later)
    integer, value :: inner, length, parts, rows, outer, is_later
    real, intent(in) :: x(0:inner*length - 1, outer), earlier(0:inner*length - 1, outer, 0:4*is_later - 1)
    real, intent(out) :: y(0:inner*parts - 1, outer, 0:3)
    real, dimension(0:lanes - 1) :: pivot, total, squares, terms
    real :: difference, share, shift, spread, mean
    integer :: run, o, last, present, sample, row, first, l

    do concurrent (run=0:(inner*parts - 1)/lanes, o=1:outer) local(pivot, total, squares, terms)
      last = merge(0, min(lanes, inner*parts - run*lanes) - 1, lanes == 1)
      sample = (rows + 7)/8
      pivot(:last) = 0
      do row = 0, sample - 1
        first = row*inner*parts + run*lanes
        do l = 0, last
          pivot(l) = pivot(l) + x(first + l, o)
        end do
      end do
      do l = 0, last
        pivot(l) = merge(pivot(l)/sample, 0.0, abs(pivot(l)) <= huge(mean))
        total(l) = 0
        squares(l) = 0
        terms(l) = 0
      end do

      do row = 0, rows - 1
        first = row*inner*parts + run*lanes
        if (row == rows - 1 .and. first >= inner*length) exit  ! Only the last may be short.
        present = merge(0, min(last, inner*length - 1 - first), lanes == 1)
        if (is_later == 0) then
          do l = 0, present
            difference = x(first + l, o) - pivot(l)
            total(l) = total(l) + difference
            squares(l) = squares(l) + difference**2
            terms(l) = terms(l) + 1
          end do
        else
          do l = 0, present
            difference = (x(first + l, o) - pivot(l)) + earlier(first + l, o, correction)
            share = earlier(first + l, o, weight)
            total(l) = total(l) + share*difference
            squares(l) = squares(l) + share*(difference**2 + earlier(first + l, o, variance))
            terms(l) = terms(l) + share
          end do
        end if
      end do

      do l = 0, last
        shift = total(l)/terms(l)
        spread = squares(l)/terms(l) - shift**2
        mean = pivot(l) + shift
        y(run*lanes + l, o, centre) = mean
        y(run*lanes + l, o, correction) = merge(shift - (mean - pivot(l)), 0.0, abs(mean) <= huge(mean))
        y(run*lanes + l, o, variance) = merge(0.0, spread, spread < 0)
        y(run*lanes + l, o, weight) = terms(l)
      end do
    end do
  end subroutine moments
end module moments_of_parts
