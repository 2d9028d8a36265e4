! Adds the partial sums of a split portable convolution, always in the same order, and finishes them.
module splitting
  use activations, only: wp
  use epilogue, only: deliver, end_block, last
  implicit none (type, external)
  private
  public :: sum_splits
contains
  !> `y_c` is the stride of the biases in a dense output.
  subroutine sum_splits(partials, bias, residual, operand, y, outputs, splits, y_c, out_height, out_width, biases, &
                        r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, &
                        has_bias, has_residual, activation, slope)
    integer, value :: outputs, splits, y_c, out_height, out_width, biases
    integer, value :: r_first, r_pitch, o_first, o_pitch, y_first, y_pitch
    logical, value :: has_bias, has_residual
    integer, value :: activation
    real(wp), value :: slope
    real(wp), intent(in) :: partials(0:outputs - 1, splits), bias(0:last), residual(0:last), operand(0:last)
    real(wp), intent(inout) :: y(0:last)
    real(wp) :: total, next
    integer :: place, split

    do concurrent (place=0:outputs - 1)
      total = 0
      next = 0
      do split = 1, splits
        next = next + partials(place, split)
        call end_block(total, next)
      end do
      call deliver(total, place, mod(place/y_c, biases), bias, residual, operand, y, biases, out_height, out_width, &
                   r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, has_bias, has_residual, activation, slope)
    end do
  end subroutine sum_splits
end module splitting
