! The steps of an elementwise chain, beside Fortran's own intrinsics. All but the comparisons
! pass NaN on, which `max` and `min` do not.
module functions
  implicit none (type, external)
  public
contains
  elemental real function add(a, b)
    real, intent(in) :: a, b
    add = a + b
  end function add

  !> What rounding takes from total + part, where the part is the smaller. Zero unless the sum is finite.
  elemental real function lost_in_sum(total, part)
    real, intent(in) :: total, part
    lost_in_sum = merge(part - ((total + part) - total), 0.0, abs(total + part) <= huge(total))
  end function lost_in_sum

  elemental real function subtract(a, b)
    real, intent(in) :: a, b
    subtract = a - b
  end function subtract

  elemental real function multiply(a, b)
    real, intent(in) :: a, b
    multiply = a*b
  end function multiply

  elemental real function divide(a, b)
    real, intent(in) :: a, b
    divide = a/b
  end function divide

  elemental real function negate(x)
    real, intent(in) :: x
    negate = -1.0*x
  end function negate

  !> With the sign of the dividend.
  elemental real function remainder(a, b)
    real, intent(in) :: a, b
    remainder = mod(a, b)
  end function remainder

  elemental real function power(a, b)
    real, intent(in) :: a, b
    power = a**b
  end function power

  elemental real function maximum(a, b)
    real, intent(in) :: a, b
    maximum = merge(b, a, b > a .or. b /= b)
  end function maximum

  elemental real function minimum(a, b)
    real, intent(in) :: a, b
    minimum = merge(b, a, b < a .or. b /= b)
  end function minimum

  ! A truth is 1 or 0.

  elemental real function equal(a, b)
    real, intent(in) :: a, b
    equal = merge(1.0, 0.0, a == b)
  end function equal

  elemental real function differs(a, b)
    real, intent(in) :: a, b
    differs = 1 - equal(a, b)
  end function differs

  elemental real function less(a, b)
    real, intent(in) :: a, b
    less = merge(1.0, 0.0, a < b)
  end function less

  elemental real function at_most(a, b)
    real, intent(in) :: a, b
    at_most = merge(1.0, 0.0, a <= b)
  end function at_most

  elemental real function choose(truth, a, b)
    real, intent(in) :: truth, a, b
    choose = merge(a, b, truth /= 0)
  end function choose

  elemental real function round_down(x)
    real, intent(in) :: x
    round_down = aint(x) - merge(1.0, 0.0, aint(x) > x)
  end function round_down

  elemental real function round_up(x)
    real, intent(in) :: x
    round_up = -round_down(-x)
  end function round_up

  elemental real function round_to_even(x)
    real, intent(in) :: x
    round_to_even = merge(2*anint(0.5*x), anint(x), abs(x - aint(x)) == 0.5)
  end function round_to_even

  elemental real function signum(x)
    real, intent(in) :: x
    signum = merge(x, sign(1.0, x), x == 0 .or. x /= x)
  end function signum

  !> exp(x) - 1, without cancelling near zero.
  elemental real function expm1(x)
    real, intent(in) :: x
    real :: t
    if (abs(x) < 1) then
      t = tanh(0.5*x)
      expm1 = 2*t/(1 - t)
    else
      expm1 = exp(x) - 1
    end if
  end function expm1

  !> log(1 + x), likewise.
  elemental real function log1p(x)
    real, intent(in) :: x
    if (abs(x) < 0.5) then
      log1p = 2*atanh(x/(2 + x))
    else
      log1p = log(1 + x)
    end if
  end function log1p

  elemental real function relu(x)
    real, intent(in) :: x
    relu = maximum(0.0, x)
  end function relu

  elemental real function clip(x, least, most)
    real, intent(in) :: x, least, most
    clip = minimum(most, maximum(least, x))
  end function clip

  !> The nearest of the 256 codes from `least` on, or zero for NaN. Adding `rounder` rounds ties to even.
  elemental real function to_code(x, scale, zero, least)
    real, intent(in) :: x, scale, zero, least
    real, parameter :: rounder = 12582912
    real :: steps
    steps = clip(x/scale, least - zero, least + 255 - zero)
    to_code = merge(((steps + rounder) - rounder) + zero, 0.0, steps == steps)
  end function to_code

  elemental real function from_code(code, scale, zero)
    real, intent(in) :: code, scale, zero
    from_code = (code - zero)*scale
  end function from_code

  !> One of a word's four codes.
  elemental integer function code_in(word, byte, is_signed)
    integer, intent(in) :: word, byte
    logical, intent(in) :: is_signed
    code_in = ieor(ibits(word, 8*byte, 8), merge(128, 0, is_signed)) - merge(128, 0, is_signed)
  end function code_in

  elemental real function leaky(x, slope)
    real, intent(in) :: x, slope
    leaky = merge(slope*x, x, x < 0)
  end function leaky

  elemental real function threshold(x, least)
    real, intent(in) :: x, least
    threshold = merge(x, 0.0, x > least .or. x /= x)
  end function threshold

  elemental real function elu(x, alpha)
    real, intent(in) :: x, alpha
    elu = x
    if (x < 0) elu = alpha*expm1(x)
  end function elu

  elemental real function sigmoid(x)
    real, intent(in) :: x
    real :: small
    small = exp(-abs(x))
    sigmoid = merge(small, 1.0, x < 0)/(1 + small)
  end function sigmoid

  elemental real function silu(x)
    real, intent(in) :: x
    silu = x*sigmoid(x)
  end function silu

  elemental real function hard_sigmoid(x, slope, offset)
    real, intent(in) :: x, slope, offset
    hard_sigmoid = clip(slope*x + offset, 0.0, 1.0)
  end function hard_sigmoid

  elemental real function hardswish(x)
    real, intent(in) :: x
    hardswish = x*hard_sigmoid(x, 1.0/6, 0.5)
  end function hardswish

  elemental real function softplus(x)
    real, intent(in) :: x
    softplus = relu(x) + log1p(exp(-abs(x)))
  end function softplus

  elemental real function gelu(x)
    real, intent(in) :: x
    gelu = 0.5*x*erfc(-sqrt(0.5)*x)
  end function gelu

  elemental real function gelu_by_tanh(x)
    real, intent(in) :: x
    real, parameter :: root_of_8_over_pi = 1.5957691
    gelu_by_tanh = x*sigmoid(root_of_8_over_pi*(x + 0.044715*x*x*x))
  end function gelu_by_tanh
end module functions
