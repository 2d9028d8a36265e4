! Adds the partial sums of a split portable convolution, always in the same order, and finishes them.
module splitting
  use activations, only: wp
  use epilogue, only: activated, end_block
  implicit none (type, external)
  private
  public :: sum_splits
contains
  !> `filters` counts the biases, and `y_c` is their stride in the output.
  subroutine sum_splits(partials, bias, residual, y, outputs, splits, filters, y_c, &
                        has_bias, has_residual, activation, slope)
    integer, value :: outputs, splits, filters, y_c
    logical, value :: has_bias, has_residual
    integer, value :: activation
    real(wp), value :: slope
    real(wp), intent(in) :: partials(0:outputs - 1, splits), bias(0:filters - 1), residual(0:outputs - 1)
    real(wp), intent(out) :: y(0:outputs - 1)
    real(wp) :: total, next
    integer :: place, split

    do concurrent (place=0:outputs - 1)
      total = 0
      next = 0
      do split = 1, splits
        next = next + partials(place, split)
        call end_block(total, next)
      end do
      if (has_bias) total = total + bias(mod(place/y_c, filters))
      if (has_residual) total = total + residual(place)
      y(place) = activated(total, activation, slope)
    end do
  end subroutine sum_splits
end module splitting
