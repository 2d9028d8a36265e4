! A softmax or a normalisation of each column of x, for a GPU. A row of the model is such a column.
! 2**lane_bits neighbouring threads share a row, and each takes `steps` elements that are so many apart.
! Every pass reads the row again, from the cache.
module row_functions
  use functions, only: log1p
  use sporkle_kernel, only: barrier, group_index, thread_index
  implicit none (type, external)
  private
  public :: along_rows

  ! As in rows.hpp.
  integer, parameter :: softmax = 0, log_softmax = 1, norm = 2
  integer, parameter :: threads = 256, team = 16
  ! What is made of each element, and combined.
  integer, parameter :: largest = 0, deviations = 1, squares = 2, exponentials = 3, ones = 4, fractions = 5
contains
  !@kernel(local_size=threads, groups=(rows - 1)/shiftr(threads, lane_bits) + 1)
  subroutine along_rows(x, scale, bias, y, length, rows, lane_bits, steps, period, repeat, action, factors, small)
    integer, value :: length, rows, lane_bits, steps, period, repeat, action, factors
    real, value :: small
    real, intent(in) :: x(0:length - 1, 0:rows - 1), scale(0:period - 1), bias(0:period - 1)
    real, intent(out) :: y(0:length - 1, 0:rows - 1)
    real :: by_thread(0:threads - 1), by_team(0:threads - 1)
    !@shared by_thread, by_team
    integer :: t, lanes, lane, row, step, i, k
    logical :: is_spare
    real :: centre, correction, total, ties, factor, element

    t = thread_index() - 1
    lanes = shiftl(1, lane_bits)
    lane = iand(t, lanes - 1)
    ! Threads past the last row repeat it, since all must reach the barriers.
    row = (group_index() - 1)*shiftr(threads, lane_bits) + shiftr(t, lane_bits)
    is_spare = row >= rows
    row = min(row, rows - 1)

    centre = 0
    correction = 0
    if (action == softmax) then
      call reduce_row(largest, total)
      centre = total
      call reduce_row(exponentials, total)
      factor = 1/total
    else if (action == log_softmax) then
      ! The largest term is 1, and is left out of the sum so that it does not swamp the others.
      call reduce_row(largest, total)
      centre = total
      call reduce_row(ones, ties)
      call reduce_row(fractions, total)
      correction = log1p(total + (ties - 1))
      factor = 1
    else
      ! The mean's own rounding may be larger than the spread, so a second pass corrects it.
      if (action == norm) then
        call reduce_row(deviations, total)
        centre = total/length
        call reduce_row(deviations, total)
        correction = total/length
      end if
      call reduce_row(squares, total)
      factor = 1/sqrt(total/length + small)
    end if

    do step = 0, steps - 1
      i = lane + step*lanes
      if (i >= length .or. is_spare) cycle
      element = (x(i, row) - centre) - correction
      if (action == softmax) element = exp(element)
      element = element*factor
      if (factors > 0) then
        k = i
        if (repeat /= 1 .or. period /= length) k = mod((row*length + i)/repeat, period)
        element = element*scale(k)
        if (factors > 1) element = element + bias(k)
      end if
      y(i, row) = element
    end do

  contains

    pure real function term_of(term, given)
      integer, intent(in) :: term
      real, intent(in) :: given
      term_of = given - centre
      if (term == squares) term_of = (term_of - correction)**2
      if (term >= exponentials) term_of = exp(term_of)
      if (term == ones) term_of = aint(term_of)
      if (term == fractions) term_of = term_of - aint(term_of)
    end function term_of

    ! A NaN may be lost from the largest, and then returns in the sum.
    pure real function combined(term, a, b)
      integer, intent(in) :: term
      real, intent(in) :: a, b
      combined = merge(max(a, b), a + b, term == largest)
    end function combined

    ! Each of the row's threads gets the result. They combine in teams, and then the teams.
    subroutine reduce_row(term, own)
      integer, intent(in) :: term
      real, intent(out) :: own
      integer :: n, first
      own = merge(-huge(own), 0.0, term == largest)
      do n = 0, steps - 1
        if (lane + n*lanes < length) own = combined(term, own, term_of(term, x(lane + n*lanes, row)))
      end do
      by_thread(t) = own
      call barrier()
      first = t - iand(lane, team - 1)
      own = by_thread(first)
      do n = 1, min(lanes, team) - 1
        own = combined(term, own, by_thread(first + n))
      end do
      by_team(t) = own
      call barrier()
      own = by_team(t - lane)
      do n = 1, lanes/team - 1
        own = combined(term, own, by_team(t - lane + n*team))
      end do
    end subroutine reduce_row
  end subroutine along_rows
end module row_functions
