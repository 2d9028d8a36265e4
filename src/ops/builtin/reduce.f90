! One stage of a reduction along the middle axis of x(inner, length, outer), into y(inner, parts, outer).
! Part p takes the terms p, p + parts and so on, so that neighbouring iterations read neighbouring memory
! whichever axis is reduced.
module reduction
  use device, only: lanes
  use functions, only: maximum, minimum
  implicit none (type, external)
  private
  public :: reduce

  ! As in steps.hpp.
  integer, parameter :: plain = 0, deviation = 1, squared_deviation = 2, exponential = 3
  integer, parameter :: adding = 0, multiplying = 1, largest = 2
contains
  subroutine reduce(x, centres, corrections, y, inner, length, parts, rows, outer, term, combining, start, divisor)
    integer, value :: inner, length, parts, rows, outer, term, combining
    real, value :: start, divisor
    real, intent(in) :: x(0:inner*length - 1, outer), centres(0:inner - 1, outer), corrections(0:inner - 1, outer)
    real, intent(out) :: y(0:inner*parts - 1, outer)
    real, dimension(0:lanes - 1) :: total, centre, correction, next
    integer :: run, o, last, present, row, first, own, l

    do concurrent (run=0:(inner*parts - 1)/lanes, o=1:outer) local(total, centre, correction, next)
      last = merge(0, min(lanes, inner*parts - run*lanes) - 1, lanes == 1)
      total(:last) = start
      if (term /= plain .and. inner == 1 .and. lanes > 1) then  ! One centre serves all the lanes.
        centre(:last) = centres(0, o)
        if (term == squared_deviation) correction(:last) = corrections(0, o)
      else if (term /= plain) then
        own = mod(run*lanes, inner)
        do l = 0, last
          centre(l) = centres(own, o)
          if (term == squared_deviation) correction(l) = corrections(own, o)
          own = merge(0, own + 1, own + 1 == inner)
        end do
      end if
      do row = 0, rows - 1
        first = row*inner*parts + run*lanes
        if (row == rows - 1 .and. first >= inner*length) exit  ! Only the last may be short.
        present = merge(0, min(last, inner*length - 1 - first), lanes == 1)
        if (term == deviation) then
          do l = 0, present
            next(l) = x(first + l, o) - centre(l)
          end do
        else if (term == squared_deviation) then
          do l = 0, present
            next(l) = ((x(first + l, o) - centre(l)) - correction(l))**2
          end do
        else
          do l = 0, present
            next(l) = x(first + l, o)
          end do
        end if
        if (term == exponential) then
          do l = 0, present
            next(l) = exp(next(l) - centre(l))
          end do
        end if
        if (combining == adding) then
          do l = 0, present
            total(l) = total(l) + next(l)
          end do
        else
          do l = 0, present
            total(l) = combined(combining, total(l), next(l))
          end do
        end if
      end do
      if (term == deviation) then
        do l = 0, last
          total(l) = merge(total(l), 0.0, abs(centre(l)) <= huge(start))
        end do
      end if
      do l = 0, last
        y(run*lanes + l, o) = total(l)/divisor
      end do
    end do
  end subroutine reduce

  pure real function combined(combining, a, b)
    integer, intent(in) :: combining
    real, intent(in) :: a, b
    combined = merge(a*b, merge(maximum(a, b), minimum(a, b), combining == largest), combining == multiplying)
  end function combined
end module reduction
