! Joins the records that portable_attention.f90 has left, always in the same order.
module merging
  use form, only: value_depth, guard
  implicit none (type, external)
  private
  public :: merge_records
  integer, parameter :: last = huge(0) - 1
  ! As in problem.hpp.
  integer, parameter :: blind_rows = 1, nan_rows = 2
contains
  subroutine merge_records(records, y, heads, middle, inner, queries, splits, y_0, y_o, y_m, y_i, y_r, y_c)
    integer, value :: heads, middle, inner, queries, splits, y_0, y_o, y_m, y_i, y_r, y_c
    real, intent(in) :: records(0:value_depth + 1, splits, 0:queries - 1, 0:heads - 1)
    real, intent(inout) :: y(0:last)
    real :: peak, own, factor, total, mixed
    integer :: column, query, head, split, start

    do concurrent (column=0:value_depth - 1, query=0:queries - 1, head=0:heads - 1)
      peak = records(value_depth, 1, query, head)
      do split = 2, splits
        peak = max(peak, records(value_depth, split, query, head))
      end do
      total = 0
      mixed = 0
      do split = 1, splits
        own = records(value_depth, split, query, head)
        factor = merge(exp(own - peak), 1.0, own < peak)
        total = total + factor*records(value_depth + 1, split, query, head)
        mixed = mixed + factor*records(column, split, query, head)
      end do
      ! Weights of zero still pass on a NaN or an infinity among the values.
      if (guard == blind_rows .and. peak < -huge(peak)) then
        mixed = 0
      else if (guard == nan_rows .and. .not. (total > 0 .and. total <= huge(total))) then
        mixed = mixed - mixed
      else
        mixed = mixed/total
      end if
      start = y_0 + head/inner/middle*y_o + mod(head/inner, middle)*y_m + mod(head, inner)*y_i
      y(start + query*y_r + column*y_c) = mixed
    end do
  end subroutine merge_records
end module merging
