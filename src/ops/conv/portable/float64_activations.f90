! What the portable convolution needs in order to compute in float64. A GPU has no mathematical
! functions of that precision, so these use the operators alone.
module activations
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private
  public :: wp, gelu, sigmoid, hyperbolic_tangent
  integer, parameter :: wp = real64
contains
  !> exp(x) - 1 by its series, for x from -0.7 to 0.7.
  pure real(wp) function small_expm1(x)
    real(wp), intent(in) :: x
    integer :: n
    small_expm1 = 0
    do n = 18, 1, -1
      small_expm1 = x*(1 + small_expm1)/n
    end do
  end function small_expm1

  !> exp(-x), for x of zero or more. The first part of ln 2 has so few bits that its multiples are exact.
  pure real(wp) function decay(x)
    real(wp), intent(in) :: x
    real(wp), parameter :: ln2_high = 0.693145751953125_wp, ln2_low = 1.4286068203094173e-6_wp
    integer :: halvings
    decay = 0
    if (x < 746) then
      halvings = int(x/ln2_high)
      decay = (1 + small_expm1((halvings*ln2_high - x) + halvings*ln2_low))*0.5_wp**halvings
    end if
  end function decay

  pure real(wp) function sigmoid(x)
    real(wp), intent(in) :: x
    real(wp) :: small
    small = decay(abs(x))
    sigmoid = merge(small, 1.0_wp, x < 0)/(1 + small)
  end function sigmoid

  pure real(wp) function hyperbolic_tangent(x)
    real(wp), intent(in) :: x
    real(wp) :: less_one
    less_one = merge(small_expm1(-2*abs(x)), decay(2*abs(x)) - 1, abs(x) < 0.35_wp)
    hyperbolic_tangent = sign(less_one/(2 + less_one), x)
  end function hyperbolic_tangent

  !> The normal distribution's tail comes from a series near zero, and from a continued fraction beyond.
  pure real(wp) function gelu(x)
    real(wp), intent(in) :: x
    real(wp), parameter :: density_at_zero = 0.3989422804014327_wp
    real(wp) :: size, density, partial, tail
    integer :: n
    size = abs(x)
    density = density_at_zero*decay(size*size/2)
    if (size < 2) then
      partial = 1
      do n = 26, 1, -1
        partial = 1 + partial*size*size/(2*n + 1)
      end do
      tail = 0.5_wp - density*size*partial
    else
      partial = size
      do n = 100, 1, -1
        partial = size + n/partial
      end do
      tail = density/partial
    end if
    gelu = x*merge(tail, 1 - tail, x < 0)
  end function gelu
end module activations
