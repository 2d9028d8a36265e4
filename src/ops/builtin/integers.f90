! The arithmetic of 64-bit integers on their two words, which needs no device to have the type. As in
! functions.f90, a truth is the real 1 or 0. `which` asks for the low word with 0, and the high with 1.
module integers
  implicit none (type, external)
  public

  real, parameter :: word_range = 4294967296.0
contains
  elemental integer function sign_word(low)
    integer, intent(in) :: low
    sign_word = shifta(low, 31)
  end function sign_word

  !> The sign of the bits below the `spare` ones fills those.
  elemental integer function sign_extended(low, spare)
    integer, intent(in) :: low, spare
    sign_extended = shifta(shiftl(low, spare), spare)
  end function sign_extended

  elemental integer function choose_word(truth, a, b)
    real, intent(in) :: truth
    integer, intent(in) :: a, b
    choose_word = merge(a, b, truth /= 0)
  end function choose_word

  elemental real function words_equal(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    words_equal = merge(1.0, 0.0, ior(ieor(a_low, b_low), ieor(a_high, b_high)) == 0)
  end function words_equal

  elemental real function signed_less(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    signed_less = merge(1.0, 0.0, merge(blt(a_low, b_low), a_high < b_high, a_high == b_high))
  end function signed_less

  elemental real function unsigned_less(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    unsigned_less = merge(1.0, 0.0, merge(blt(a_low, b_low), blt(a_high, b_high), a_high == b_high))
  end function unsigned_less

  elemental integer function low_sum(a_low, b_low)
    integer, intent(in) :: a_low, b_low
    low_sum = a_low + b_low
  end function low_sum

  elemental integer function high_sum(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    high_sum = a_high + b_high + merge(1, 0, blt(a_low + b_low, a_low))
  end function high_sum

  elemental integer function low_difference(a_low, b_low)
    integer, intent(in) :: a_low, b_low
    low_difference = a_low - b_low
  end function low_difference

  elemental integer function high_difference(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    high_difference = a_high - b_high - merge(1, 0, blt(a_low, b_low))
  end function high_difference

  elemental integer function low_product(a_low, b_low)
    integer, intent(in) :: a_low, b_low
    low_product = a_low*b_low
  end function low_product

  !> The low words are multiplied by their halves, of which no product or sum overflows 32 bits.
  elemental integer function high_product(a_low, a_high, b_low, b_high)
    integer, intent(in) :: a_low, a_high, b_low, b_high
    integer :: a0, a1, b0, b1, middle, other
    a0 = ibits(a_low, 0, 16)
    a1 = shiftr(a_low, 16)
    b0 = ibits(b_low, 0, 16)
    b1 = shiftr(b_low, 16)
    middle = a1*b0 + shiftr(a0*b0, 16)
    other = a0*b1 + ibits(middle, 0, 16)
    high_product = a1*b1 + shiftr(middle, 16) + shiftr(other, 16) + a_low*b_high + a_high*b_low
  end function high_product

  !> By 0 to 64 places.
  pure subroutine move_left(low, high, places)
    integer, intent(inout) :: low, high
    integer, intent(in) :: places
    high = merge(dshiftl(low, 0, max(places - 32, 0)), dshiftl(high, low, min(places, 32)), places > 32)
    low = dshiftl(low, 0, min(places, 32))
  end subroutine move_left

  !> Likewise. The bits that come in are those of `fill`.
  pure subroutine move_right(low, high, fill, places)
    integer, intent(inout) :: low, high
    integer, intent(in) :: fill, places
    low = merge(dshiftr(fill, high, max(places - 32, 0)), dshiftr(high, low, min(places, 32)), places > 32)
    high = dshiftr(fill, high, min(places, 32))
  end subroutine move_right

  !> A shift that is negative, or past the width, leaves none of the bits.
  elemental integer function places_of(by_low, by_high)
    integer, intent(in) :: by_low, by_high
    places_of = merge(by_low, 64, by_high == 0 .and. blt(by_low, 64))
  end function places_of

  elemental integer function left_shifted_word(given_low, given_high, places, which)
    integer, intent(in) :: given_low, given_high, places, which
    integer :: low, high
    low = given_low
    high = given_high
    call move_left(low, high, places)
    left_shifted_word = merge(low, high, which == 0)
  end function left_shifted_word

  elemental integer function right_shifted_word(given_low, given_high, fill, places, which)
    integer, intent(in) :: given_low, given_high, fill, places, which
    integer :: low, high
    low = given_low
    high = given_high
    call move_right(low, high, fill, places)
    right_shifted_word = merge(low, high, which == 0)
  end function right_shifted_word

  !> By squaring. The exponent is unsigned.
  elemental integer function power_word(base_low, base_high, exponent_low, exponent_high, which)
    integer, intent(in) :: base_low, base_high, exponent_low, exponent_high, which
    integer :: low, high, place
    low = 1
    high = 0
    do place = 63 - merge(32 + leadz(exponent_low), leadz(exponent_high), exponent_high == 0), 0, -1
      high = high_product(low, high, low, high)
      low = low*low
      if (btest(merge(exponent_low, exponent_high, place < 32), iand(place, 31))) then
        high = high_product(low, high, base_low, base_high)
        low = low*base_low
      end if
    end do
    power_word = merge(low, high, which == 0)
  end function power_word

  !> A word of the number, or of its negative.
  elemental integer function signed_word(low, high, is_negated, which)
    integer, intent(in) :: low, high, which
    logical, intent(in) :: is_negated
    signed_word = merge(merge(-low, high_difference(0, 0, low, high), which == 0), merge(low, high, which == 0), &
                        is_negated)
  end function signed_word

  !> Towards zero, by long division of the magnitudes unless both are small.
  elemental integer function quotient_word(a_low, a_high, b_low, b_high, is_signed, which)
    integer, intent(in) :: a_low, a_high, b_low, b_high, is_signed, which
    integer :: low, high, by_low, by_high, rest_low, rest_high, place
    logical :: a_is_negative, b_is_negative
    a_is_negative = is_signed /= 0 .and. a_high < 0
    b_is_negative = is_signed /= 0 .and. b_high < 0
    low = signed_word(a_low, a_high, a_is_negative, 0)
    high = signed_word(a_low, a_high, a_is_negative, 1)
    by_low = signed_word(b_low, b_high, b_is_negative, 0)
    by_high = signed_word(b_low, b_high, b_is_negative, 1)
    if (ior(by_low, by_high) == 0) then
      low = 0
      high = 0
    else if (ior(high, by_high) == 0 .and. ior(low, by_low) >= 0) then
      low = low/by_low
    else
      rest_low = 0
      rest_high = 0
      do place = 1, 64  ! The dividend's bits move into the rest, and the quotient's follow them.
        rest_high = dshiftl(rest_high, rest_low, 1)
        rest_low = dshiftl(rest_low, high, 1)
        high = dshiftl(high, low, 1)
        low = shiftl(low, 1)
        if (unsigned_less(rest_low, rest_high, by_low, by_high) == 0) then
          rest_high = high_difference(rest_low, rest_high, by_low, by_high)
          rest_low = rest_low - by_low
          low = low + 1
        end if
      end do
    end if
    quotient_word = signed_word(low, high, a_is_negative .neqv. b_is_negative, which)
  end function quotient_word

  !> The nearest real. The leading 31 bits are converted, and the last of them says if any below is set.
  elemental real function real_of_words(given_low, given_high, is_signed)
    integer, intent(in) :: given_low, given_high, is_signed
    integer :: low, high, dropped, kept, lost
    logical :: is_negative
    is_negative = is_signed /= 0 .and. given_high < 0
    low = signed_word(given_low, given_high, is_negative, 0)
    high = signed_word(given_low, given_high, is_negative, 1)
    dropped = merge(33 - leadz(high), shiftr(low, 31), high /= 0)
    kept = merge(shiftr(high, 1), dshiftr(high, low, min(dropped, 32)), dropped == 33)
    lost = merge(ior(low, iand(high, 1)), iand(low, maskr(min(dropped, 32))), dropped == 33)
    real_of_words = real(ior(kept, merge(1, 0, lost /= 0)))*real(shiftl(1, dropped/2)) &
                    *real(merge(-1, 1, is_negative)*shiftl(1, dropped - dropped/2))
  end function real_of_words

  !> Of a whole number from zero to under 2**32.
  elemental integer function unsigned_word(x)
    real, intent(in) :: x
    unsigned_word = int(x - merge(word_range, 0.0, x >= word_range/2))
  end function unsigned_word

  !> Towards zero, and modulo 2**64. What is not finite gives zero.
  elemental integer function word_of_real(x, which)
    real, intent(in) :: x
    integer, intent(in) :: which
    real :: whole, upper
    whole = merge(aint(abs(x)), 0.0, x == x .and. abs(x) < word_range*word_range)
    upper = aint(whole*(1/word_range))
    word_of_real = signed_word(unsigned_word(whole - upper*word_range), unsigned_word(upper), x < 0, which)
  end function word_of_real
end module integers
