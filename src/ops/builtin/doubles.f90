! IEEE 754's float64 on its two words, so that every device has it, with the same bits. Each result is
! rounded once, to the nearest and to even. As in integers.f90, `which` asks for the low or the high word.
module doubles
  use integers, only: high_difference, high_product, high_sum, move_left, move_right, signed_less, signed_word, &
                      unsigned_less, word_of_real
  implicit none (type, external)
  public

  !> The high words of an infinity and of a NaN. The top bit of a high word is the sign.
  integer, parameter :: infinite = int(z'7ff00000'), undefined = int(z'7ff80000'), sign_bit = 31
contains
  elemental logical function is_special(high)
    integer, intent(in) :: high
    is_special = iand(high, infinite) == infinite
  end function is_special

  elemental logical function is_undefined(low, high)
    integer, intent(in) :: low, high
    is_undefined = ior(ibclr(high, sign_bit), merge(1, 0, low /= 0)) > infinite
  end function is_undefined

  elemental logical function is_zero(low, high)
    integer, intent(in) :: low, high
    is_zero = ior(ibclr(high, sign_bit), low) == 0
  end function is_zero

  !> A finite magnitude is the significand, whose high word this is, times two to the `exponent_of`.
  elemental integer function significand_of(high)
    integer, intent(in) :: high
    significand_of = ibits(high, 0, 20) + merge(shiftl(1, 20), 0, iand(high, infinite) /= 0)
  end function significand_of

  elemental integer function exponent_of(high)
    integer, intent(in) :: high
    exponent_of = max(ibits(high, 20, 11), 1) - 1075
  end function exponent_of

  !> A NaN, or else an infinity.
  elemental integer function special_word(is_a_number, is_negative, which)
    logical, intent(in) :: is_a_number, is_negative
    integer, intent(in) :: which
    special_word = which*merge(ior(infinite, shiftl(merge(1, 0, is_negative), sign_bit)), undefined, is_a_number)
  end function special_word

  !> Leaves `spare` zeros above the leading bit, and keeps the value.
  pure subroutine normalise(low, high, power, spare)
    integer, intent(inout) :: low, high, power
    integer, intent(in) :: spare
    integer :: places
    places = merge(32 + leadz(low), leadz(high), high == 0) - spare
    call move_left(low, high, places)
    power = power - places
  end subroutine normalise

  !> The last bit that stays is set if any that goes was.
  pure subroutine move_right_sticky(low, high, places)
    integer, intent(inout) :: low, high
    integer, intent(in) :: places
    integer :: lost_low, lost_high
    lost_low = low
    lost_high = high
    call move_left(lost_low, lost_high, 64 - min(places, 64))
    call move_right(low, high, 0, min(places, 64))
    low = ior(low, merge(1, 0, ior(lost_low, lost_high) /= 0))
  end subroutine move_right_sticky

  !> Drops at least two bits.
  pure subroutine round_off(low, high, places)
    integer, intent(inout) :: low, high
    integer, intent(in) :: places
    integer :: carry
    call move_right_sticky(low, high, places - 2)
    carry = merge(1, 0, btest(low, 1) .and. iand(low, 5) /= 0)
    call move_right(low, high, 0, 2)
    high = high_sum(low, high, carry, 0)
    low = low + carry
  end subroutine round_off

  !> Of the float64 that is nearest to an unsigned integer times two to a power.
  elemental integer function nearest_double(is_negative, given_low, given_high, given_power, which)
    logical, intent(in) :: is_negative
    integer, intent(in) :: given_low, given_high, given_power, which
    integer :: low, high, power, biased
    low = given_low
    high = given_high
    power = given_power
    call normalise(low, high, power, 0)
    biased = merge(1, power + 1086, ior(low, high) == 0)
    call round_off(low, high, 11 + max(0, 1 - biased))
    ! The leading bit, or a carry out of it, adds to the exponent.
    high = merge(infinite, high + shiftl(max(biased, 1) - 1, 20), biased > 2046)
    low = merge(0, low, biased > 2046)
    nearest_double = merge(low, ior(high, shiftl(merge(1, 0, is_negative), sign_bit)), which == 0)
  end function nearest_double

  elemental integer function double_sum(a_low, a_high, b_low, b_high, which)
    integer, intent(in) :: a_low, a_high, b_low, b_high, which
    integer :: large, small, low, high, by_low, by_high
    logical :: swaps, opposes
    swaps = unsigned_less(a_low, ibclr(a_high, sign_bit), b_low, ibclr(b_high, sign_bit)) /= 0
    opposes = ieor(a_high, b_high) < 0
    large = merge(b_high, a_high, swaps)
    small = merge(a_high, b_high, swaps)
    low = merge(b_low, a_low, swaps)
    by_low = merge(a_low, b_low, swaps)
    if (is_special(large)) then
      double_sum = special_word(.not. (is_undefined(low, large) .or. (opposes .and. is_special(small))), large < 0, &
                                which)
    else
      high = significand_of(large)
      by_high = significand_of(small)
      call move_left(low, high, 10)
      call move_left(by_low, by_high, 10)
      call move_right_sticky(by_low, by_high, exponent_of(large) - exponent_of(small))
      high = merge(high_difference(low, high, by_low, by_high), high_sum(low, high, by_low, by_high), opposes)
      low = merge(low - by_low, low + by_low, opposes)
      double_sum = nearest_double(large < 0 .and. .not. (opposes .and. ior(low, high) == 0), low, high, &
                                  exponent_of(large) - 10, which)
    end if
  end function double_sum

  !> The parts of a finite magnitude, with one zero above its leading bit.
  pure subroutine take_apart(given_low, given_high, low, high, power)
    integer, intent(in) :: given_low, given_high
    integer, intent(out) :: low, high, power
    low = given_low
    high = significand_of(given_high)
    power = exponent_of(given_high)
    call normalise(low, high, power, 1)
  end subroutine take_apart

  elemental integer function double_product(a_low, a_high, b_low, b_high, which)
    integer, intent(in) :: a_low, a_high, b_low, b_high, which
    integer :: a0, a1, a_power, b0, b1, b_power, low, high, second, third
    if (is_special(a_high) .or. is_special(b_high)) then
      double_product = special_word(.not. (is_undefined(a_low, a_high) .or. is_undefined(b_low, b_high) .or. &
                                           is_zero(a_low, a_high) .or. is_zero(b_low, b_high)), &
                                    ieor(a_high, b_high) < 0, which)
    else
      call take_apart(a_low, a_high, a0, a1, a_power)
      call take_apart(b_low, b_high, b0, b1, b_power)
      ! The second and third words of the three lesser products, which the spare bits keep from overflowing.
      low = a0*b1
      high = high_sum(low, high_product(a0, 0, b1, 0), a1*b0, high_product(a1, 0, b0, 0))
      low = low + a1*b0
      third = high_sum(low, high, high_product(a0, 0, b0, 0), 0)
      second = low + high_product(a0, 0, b0, 0)
      double_product = nearest_double(ieor(a_high, b_high) < 0, &
                                      ior(a1*b1 + third, merge(1, 0, ior(second, a0*b0) /= 0)), &
                                      high_sum(a1*b1, high_product(a1, 0, b1, 0), third, 0), a_power + b_power + 64, &
                                      which)
    end if
  end function double_product

  elemental integer function double_quotient(a_low, a_high, b_low, b_high, which)
    integer, intent(in) :: a_low, a_high, b_low, b_high, which
    integer, parameter :: places = 56
    integer :: rest_low, rest_high, a_power, by_low, by_high, b_power, low, high, place
    logical :: is_a_number, fits
    is_a_number = .not. (is_undefined(a_low, a_high) .or. is_undefined(b_low, b_high) .or. &
                         (is_special(a_high) .and. is_special(b_high)) .or. &
                         (is_zero(a_low, a_high) .and. is_zero(b_low, b_high)))
    if (.not. is_a_number .or. is_special(a_high) .or. is_zero(b_low, b_high)) then
      double_quotient = special_word(is_a_number, ieor(a_high, b_high) < 0, which)
    else
      call take_apart(merge(0, a_low, is_special(b_high)), merge(0, a_high, is_special(b_high)), rest_low, rest_high, &
                      a_power)
      call take_apart(b_low, b_high, by_low, by_high, b_power)
      low = 0
      high = 0
      do place = 0, places
        fits = unsigned_less(rest_low, rest_high, by_low, by_high) == 0
        rest_high = merge(high_difference(rest_low, rest_high, by_low, by_high), rest_high, fits)
        rest_low = merge(rest_low - by_low, rest_low, fits)
        call move_left(rest_low, rest_high, 1)
        call move_left(low, high, 1)
        low = low + merge(1, 0, fits)
      end do
      double_quotient = nearest_double(ieor(a_high, b_high) < 0, ior(low, merge(1, 0, ior(rest_low, rest_high) /= 0)), &
                                       high, a_power - b_power - places, which)
    end if
  end function double_quotient

  elemental real function doubles_equal(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    doubles_equal = merge(1.0, 0.0, (a_low == b_low .and. a_high == b_high .and. .not. is_undefined(a_low, a_high)) &
                          .or. is_zero(ior(a_low, b_low), ior(a_high, b_high)))
  end function doubles_equal

  !> A negative number's bits, inverted, and a positive one's, with the top bit set, are in order.
  elemental real function double_less(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    double_less = merge(0.0, &
                        unsigned_less(merge(not(a_low), a_low, a_high < 0), &
                                      merge(not(a_high), ibset(a_high, sign_bit), a_high < 0), &
                                      merge(not(b_low), b_low, b_high < 0), &
                                      merge(not(b_high), ibset(b_high, sign_bit), b_high < 0)), &
                        is_undefined(a_low, a_high) .or. is_undefined(b_low, b_high) .or. &
                        is_zero(ior(a_low, b_low), ior(a_high, b_high)))
  end function double_less

  elemental integer function double_of_words(low, high, is_signed, which)
    integer, intent(in) :: low, high, is_signed, which
    logical :: is_negative
    is_negative = is_signed /= 0 .and. high < 0
    double_of_words = nearest_double(is_negative, signed_word(low, high, is_negative, 0), &
                                     signed_word(low, high, is_negative, 1), 0, which)
  end function double_of_words

  !> As word_of_real.
  elemental integer function word_of_double(given_low, given_high, which)
    integer, intent(in) :: given_low, given_high, which
    integer :: low, high, power
    low = given_low
    high = significand_of(given_high)
    power = exponent_of(given_high)
    call move_right(low, high, 0, min(max(-power, 0), 64))
    call move_left(low, high, merge(64, max(power, 0), power > 11))
    word_of_double = signed_word(low, high, given_high < 0, which)
  end function word_of_double

  !> It is scaled until it is a whole number of 64 bits.
  elemental integer function double_of_real(x, which)
    real, intent(in) :: x
    integer, intent(in) :: which
    real, parameter :: factor = 2.0**40
    real :: whole
    integer :: power, step
    whole = abs(x)
    power = 0
    do step = 1, 5
      power = power + merge(-40, merge(40, 0, whole >= 2.0**63), whole < 2.0**23)
      whole = whole*merge(factor, merge(1/factor, 1.0, whole >= 2.0**63), whole < 2.0**23)
    end do
    double_of_real = merge(special_word(.not. isnan(x), x < 0, which), &
                           nearest_double(sign(1.0, x) < 0, word_of_real(whole, 0), word_of_real(whole, 1), power, &
                                          which), &
                           isnan(x) .or. abs(x) > huge(x))
  end function double_of_real

  !> The significand is rounded as an integer, so that scaling it is exact, or overflows.
  elemental real function real_of_double(given_low, given_high)
    integer, intent(in) :: given_low, given_high
    integer :: low, high, power, places, step
    real :: scaled
    low = given_low
    high = significand_of(given_high)
    power = max(exponent_of(given_high) + 29, -149)
    call round_off(low, high, power - exponent_of(given_high))
    scaled = real(low)
    do step = 1, 5
      places = max(-30, min(power, 30))
      power = power - places
      scaled = scaled*merge(real(shiftl(1, 30 + min(places, 0)))*2.0**(-30), real(shiftl(1, max(places, 0))), &
                            places < 0)
    end do
    real_of_double = scaled*merge(0.0, merge(-1.0, 1.0, given_high < 0), is_undefined(given_low, given_high))
  end function real_of_double

  !> Combines two int64 or two float64, as Reduce::Combining numbers the ways. The result replaces the second.
  pure subroutine combine_words(is_real, combining, a_low, a_high, low, high)
    logical, intent(in) :: is_real
    integer, intent(in) :: combining, a_low, a_high
    integer, intent(inout) :: low, high
    integer, parameter :: adding = 0, multiplying = 1, largest = 2
    integer :: b_low, b_high
    logical :: keeps_first
    b_low = low
    b_high = high
    if (combining == adding .and. .not. is_real) then
      low = a_low + b_low
      high = high_sum(a_low, a_high, b_low, b_high)
    else if (combining == multiplying .and. .not. is_real) then
      low = a_low*b_low
      high = high_product(a_low, a_high, b_low, b_high)
    else if (combining == adding) then
      low = double_sum(a_low, a_high, b_low, b_high, 0)
      high = double_sum(a_low, a_high, b_low, b_high, 1)
    else if (combining == multiplying) then
      low = double_product(a_low, a_high, b_low, b_high, 0)
      high = double_product(a_low, a_high, b_low, b_high, 1)
    else
      keeps_first = (merge(double_less(b_low, b_high, a_low, a_high), signed_less(b_low, b_high, a_low, a_high), &
                           is_real) /= 0) .eqv. (combining == largest)
      if (is_real) keeps_first = is_undefined(a_low, a_high) .or. (keeps_first .and. .not. is_undefined(b_low, b_high))
      low = merge(a_low, b_low, keeps_first)
      high = merge(a_high, b_high, keeps_first)
    end if
  end subroutine combine_words
end module doubles
