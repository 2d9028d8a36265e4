! One step of Gaussian elimination with partial pivoting, for determinants. Each iteration has a column. All find
! the pivot for themselves, in the step's own column, which none of them changes.
module elimination
  implicit none (type, external)
  private
  public :: eliminate
contains
  subroutine eliminate(a, y, order, batch, step)
    integer, value :: order, batch, step
    real, intent(inout) :: a(0:order - 1, 0:order - 1, batch), y(batch)
    real :: pivot, leading
    integer :: column, n, row, best

    do concurrent (column=step:order - 1, n=1:batch)
      best = step
      do row = step + 1, order - 1
        if (abs(a(step, row, n)) > abs(a(step, best, n)) .or. isnan(a(step, row, n))) best = row
      end do
      pivot = a(step, best, n)
      if (column == step) then
        y(n) = y(n)*merge(pivot, -pivot, best == step)
      else
        leading = a(column, best, n)
        a(column, best, n) = a(column, step, n)
        do row = step + 1, order - 1
          a(column, row, n) = a(column, row, n) &
                              - leading*merge(0.0, a(step, merge(step, row, row == best), n)/pivot, pivot == 0)
        end do
      end if
    end do
  end subroutine eliminate
end module elimination
