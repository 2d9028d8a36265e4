! What follows a sum in the portable convolution, and how its long sums are added.
module epilogue
  use activations, only: wp, gelu, hyperbolic_tangent, sigmoid
  use chain_function, only: chained
  use fusion, only: block_down, block_across, crop_top, crop_bottom, crop_left, crop_right
  use fusion, only: has_tail, has_operand, vectors
  implicit none (type, external)
  private
  public :: deliver, end_block, last
  integer, parameter :: last = huge(0) - 1
contains
  !> Finishes a sum whose `place` is in a dense output. `filter` is among the `biases`. The letters r, o and y
  !> begin the first element and the pitch of the residual, the operand and the output, which may be slices.
  pure subroutine deliver(total, place, filter, bias, residual, operand, y, biases, out_height, out_width, &
                          r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, &
                          has_bias, has_residual, activation, slope)
    real(wp), intent(in) :: total, bias(0:last), residual(0:last), operand(0:last), slope
    real(wp), intent(inout) :: y(0:last)
    integer, intent(in) :: place, filter, biases, out_height, out_width
    integer, intent(in) :: r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, activation
    logical, intent(in) :: has_bias, has_residual
    integer :: pixel, channel, channels, phase, row, column, height, width
    real(wp) :: element
    real :: other, first, second

    channels = biases/(block_down*block_across)
    pixel = place/biases
    channel = mod(place, channels)
    if (block_down*block_across > 1) then
      phase = filter/channels
      height = out_height*block_down - crop_top - crop_bottom
      width = out_width*block_across - crop_left - crop_right
      row = mod(pixel/out_width, out_height)*block_down + phase/block_across - crop_top
      column = mod(pixel, out_width)*block_across + mod(phase, block_across) - crop_left
      if (row < 0 .or. row >= height .or. column < 0 .or. column >= width) return
      pixel = (pixel/(out_height*out_width)*height + row)*width + column
    end if
    element = total
    if (has_bias) element = element + bias(filter)
    if (has_residual) element = element + residual(r_first + pixel*r_pitch + channel)
    element = activated(element, activation, slope)
    if (has_tail) then
      other = 0
      first = 0
      second = 0
      if (has_operand) other = real(operand(o_first + pixel*o_pitch + channel))
      if (vectors > 0) first = real(bias(biases + filter))
      if (vectors > 1) second = real(bias(2*biases + filter))
      element = chained(real(element), other, first, second)
    end if
    y(y_first + pixel*y_pitch + channel) = element
  end subroutine deliver

  !> Numbered as Activation::Kind is. Each passes NaN on.
  pure real(wp) function activated(x, activation, slope)
    real(wp), intent(in) :: x, slope
    integer, intent(in) :: activation
    activated = x
    if (isnan(x)) return
    select case (activation)
    case (1)
      activated = max(x, 0.0_wp)
    case (2)
      activated = min(max(x, 0.0_wp), 6.0_wp)
    case (3)
      activated = merge(slope*x, x, x < 0)
    case (4)
      activated = sigmoid(x)
    case (5)
      activated = x*sigmoid(x)
    case (6)
      activated = hyperbolic_tangent(x)
    case (7)
      activated = gelu(x)
    case (8)
      activated = x*(min(max(x + 3, 0.0_wp), 6.0_wp)/6)
    case default
    end select
  end function activated

  !> Moves a block's sum into the total. What rounding leaves out stays for the next block, as in
  !> Kahan's summation.
  pure subroutine end_block(total, block_sum)
    real(wp), intent(inout) :: total, block_sum
    real(wp) :: rounded
    rounded = total + block_sum
    block_sum = merge(0.0_wp, (total - rounded) + block_sum, abs(rounded) > huge(rounded))
    total = rounded
  end subroutine end_block
end module epilogue
