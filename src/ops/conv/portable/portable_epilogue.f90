! What follows a sum in the portable convolution, and how its long sums are added.
module epilogue
  use activations, only: wp, gelu, hyperbolic_tangent, sigmoid
  implicit none (type, external)
  private
  public :: activated, end_block
contains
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
