! Attention for a device that takes only the kernel language. An iteration has one query, up to `width`
! of its output columns, and a split of the keys, which it passes through an online softmax. It leaves
! a record for portable_merge.f90: the weighted sums, the peak of the scores and the weights' total.
!
! The host writes the module `form`, and gives each mask the type that its kind needs.
module attending
  use form, only: depth, value_depth, width, block_keys, guard, kinds, hides_if, before, after
  implicit none (type, external)
  private
  public :: attend
  integer, parameter :: last = huge(0) - 1
  ! As in problem.hpp.
  integer, parameter :: bias = 1, replacement = 3, window = 4, blind_rows = 1, nan_rows = 2
contains
  !> The letters o, m, i, r and c end the names of strides: by the three batch axes, the row and the column.
  subroutine attend(q, k, v, a, b, c, y, heads, middle, inner, queries, keys, splits, &
                    q_0, q_o, q_m, q_i, q_r, q_c, k_0, k_o, k_m, k_i, k_r, k_c, v_0, v_o, v_m, v_i, v_r, v_c, &
                    a_0, a_o, a_m, a_i, a_r, a_c, b_0, b_o, b_m, b_i, b_r, b_c, c_0, c_o, c_m, c_i, c_r, c_c, &
                    factor, hidden, a_fill, b_fill, c_fill)
    integer, value :: heads, middle, inner, queries, keys, splits
    integer, value :: q_0, q_o, q_m, q_i, q_r, q_c, k_0, k_o, k_m, k_i, k_r, k_c, v_0, v_o, v_m, v_i, v_r, v_c
    integer, value :: a_0, a_o, a_m, a_i, a_r, a_c, b_0, b_o, b_m, b_i, b_r, b_c, c_0, c_o, c_m, c_i, c_r, c_c
    real, value :: factor, hidden, a_fill, b_fill, c_fill
    real, intent(in) :: q(0:last), k(0:last), v(0:last)
    real, intent(in) :: a(0:last)
    real, intent(in) :: b(0:last)
    real, intent(in) :: c(0:last)
    real, intent(inout) :: y(0:last)
    real :: sums(0:width - 1), totals(0:width - 1), scores(0:block_keys - 1)
    real :: peak, centre, shrinkage, total, part, weight, alone, lane_sums(0:3)
    integer :: query, run, split, head, o, m, i, span, first, key, n, j, at

    do concurrent (query=0:queries - 1, run=0:(value_depth - 1)/width, split=0:splits - 1, head=0:heads - 1) &
        local(sums, totals, scores, lane_sums)
      o = head/inner/middle
      m = mod(head/inner, middle)
      i = mod(head, inner)
      span = (keys - 1)/splits + 1
      peak = hidden
      total = 0
      totals = 0
      do first = split*span, min(keys, (split + 1)*span) - 1, block_keys
        centre = finite(peak)
        do n = 0, min(block_keys, keys - first, (split + 1)*span - first) - 1
          key = first + n
          lane_sums = 0
          do j = 0, depth - 1
            lane_sums(iand(j, 3)) = lane_sums(iand(j, 3)) + q(q_0 + o*q_o + m*q_m + i*q_i + query*q_r + j*q_c)* &
                                    k(k_0 + o*k_o + m*k_m + i*k_i + key*k_r + j*k_c)
          end do
          part = ((lane_sums(0) + lane_sums(1)) + (lane_sums(2) + lane_sums(3)))*factor
          alone = 0
          at = a_0 + o*a_o + m*a_m + i*a_i + query*a_r + key*a_c
          if (kinds(1) /= 0) call apply(1, real(a(at)), int(a(at)), key, a_fill, part, alone)
          at = b_0 + o*b_o + m*b_m + i*b_i + query*b_r + key*b_c
          if (kinds(2) /= 0) call apply(2, real(b(at)), int(b(at)), key, b_fill, part, alone)
          at = c_0 + o*c_o + m*c_m + i*c_i + query*c_r + key*c_c
          if (kinds(3) /= 0) call apply(3, real(c(at)), int(c(at)), key, c_fill, part, alone)
          ! The peak stays at -infinity only in a blind row, and is never NaN.
          if (guard == blind_rows .and. alone /= hidden) peak = max(peak, -huge(peak))
          if (part > peak) peak = part
          scores(n) = part
        end do

        shrinkage = exp(centre - finite(peak))
        part = 0
        sums = 0
        do n = 0, min(block_keys, keys - first, (split + 1)*span - first) - 1
          weight = exp(scores(n) - finite(peak))
          part = part + weight
          if (guard == nan_rows .and. .not. weight <= 2) weight = 0
          at = v_0 + o*v_o + m*v_m + i*v_i + (first + n)*v_r
          do j = 0, width - 1
            sums(j) = sums(j) + weight*v(at + min(run*width + j, value_depth - 1)*v_c)
          end do
        end do
        total = total*shrinkage + part
        totals = totals*shrinkage + sums
      end do

      at = ((head*queries + query)*splits + split)*(value_depth + 2)
      do j = 0, width - 1
        if (run*width + j < value_depth) y(at + run*width + j) = totals(j)
      end do
      if (run == 0) then
        y(at + value_depth) = peak
        y(at + value_depth + 1) = total
      end if
    end do
  end subroutine attend

  !> What is subtracted from the scores, so that a hidden key's weight is zero even while all are hidden.
  pure real function finite(peak)
    real, intent(in) :: peak
    finite = min(max(peak, -huge(peak)), huge(peak))
  end function finite

  !> `alone` is what the masks make of a score of zero.
  pure subroutine apply(mask, addend, element, key, fill, score, alone)
    integer, intent(in) :: mask, element, key
    real, intent(in) :: addend, fill
    real, intent(inout) :: score, alone
    logical :: hides
    hides = (element /= 0) .eqv. (hides_if(mask) /= 0)
    if (kinds(mask) == window) hides = element - key > before(mask) .or. key - element > after(mask)
    if (kinds(mask) == bias) then
      score = score + addend
      alone = alone + addend
    else if (hides) then
      score = merge(fill, score + fill, kinds(mask) == replacement)
      alone = merge(fill, alone + fill, kinds(mask) == replacement)
    end if
  end subroutine apply
end module attending
