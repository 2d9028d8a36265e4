! What the portable convolution needs in order to compute in float32.
module activations
  use functions, only: gelu, sigmoid
  implicit none (type, external)
  private
  public :: wp, gelu, sigmoid, hyperbolic_tangent
  integer, parameter :: wp = kind(1.0)
contains
  pure real function hyperbolic_tangent(x)
    real, intent(in) :: x
    hyperbolic_tangent = tanh(x)
  end function hyperbolic_tangent
end module activations
