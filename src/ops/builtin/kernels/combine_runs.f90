! Combines the updates of each target into the last of them. It does so in a tree, a level in each pass, so that no loop
! and no sum is long however many updates one target has.
module combining_runs
  use device, only: lanes
  use doubles, only: combine_words
  use functions, only: maximum, minimum
  implicit none (type, external)
  private
  public :: combine_runs

  integer, parameter :: branch_bits = 6
  ! The values of `combining`. 3 takes the least.
  integer, parameter :: adds = 0, multiplies = 1, takes_largest = 2
contains
  !> The update order(j) has the target targets(j), and equal targets lie side by side. The updates are either `reals`
  !> or the `words` of int64 or float64; the other array is not touched.
  subroutine combine_runs(targets, order, reals, words, width, number, combining, has_words, is_real, pass)
    integer, value :: width, number, combining, pass
    logical, value :: has_words, is_real
    integer, intent(in) :: targets(0:number - 1), order(0:number - 1)
    real, intent(inout) :: reals(0:width - 1, 0:number - 1)
    integer, intent(inout) :: words(2, 0:width - 1, 0:number - 1)
    integer :: level, run, j, own, other, node, l, i
    logical :: is_last

    ! Partial results lie at each target's last update, and at the end of each of this level's nodes.
    level = branch_bits*pass
    do concurrent (run=0:(width - 1)/lanes, j=0:number - 1)
      is_last = j == number - 1 .or. targets(min(j + 1, number - 1)) /= targets(j)
      if (.not. is_last .and. trailz(j + 1) < level + branch_bits) cycle
      own = order(j)
      node = shiftr(j, level)
      do while (ibits(node, 0, branch_bits) /= 0)
        if (targets(shiftl(node, level) - 1) /= targets(j)) exit
        other = order(shiftl(node, level) - 1)
        do l = 0, merge(0, min(lanes, width - run*lanes) - 1, lanes == 1)
          i = run*lanes + l
          if (has_words) then
            call combine_words(is_real, combining, words(1, i, other), words(2, i, other), words(1, i, own), &
                               words(2, i, own))
          else
            reals(i, own) = combined(reals(i, other), reals(i, own), combining)
          end if
        end do
        node = node - 1
      end do
    end do
  end subroutine combine_runs

  pure real function combined(a, b, combining)
    real, intent(in) :: a, b
    integer, intent(in) :: combining
    select case (combining)
    case (adds)
      combined = a + b
    case (multiplies)
      combined = a*b
    case (takes_largest)
      combined = maximum(a, b)
    case default
      combined = minimum(a, b)
    end select
  end function combined
end module combining_runs
