! 64 random bits for each element, by Threefry-2x32 with 20 rounds (Salmon and others, 2011). Its counter is the
! element's place and the call's number, so no device's order of work shows.
module randomness
  implicit none (type, external)
  private
  public :: random_bits
contains
  subroutine random_bits(call_number, y, length, key_low, key_high)
    integer, value :: length, key_low, key_high
    integer, intent(in) :: call_number(1)
    integer, intent(out) :: y(2, 0:length - 1)
    integer :: i, a, b, parity

    do concurrent (i=0:length - 1)
      parity = ieor(int(z'1bd11bda'), ieor(key_low, key_high))
      a = i + key_low
      b = call_number(1) + key_high
      call mix(a, b, 13, 15, 26, 6, key_high, parity + 1)
      call mix(a, b, 17, 29, 16, 24, parity, key_low + 2)
      call mix(a, b, 13, 15, 26, 6, key_low, key_high + 3)
      call mix(a, b, 17, 29, 16, 24, key_high, parity + 4)
      call mix(a, b, 13, 15, 26, 6, parity, key_low + 5)
      y(1, i) = a
      y(2, i) = b
    end do
  end subroutine random_bits

  !> Four rounds with these rotations, and then a part of the key.
  pure subroutine mix(a, b, first, second, third, fourth, a_key, b_key)
    integer, intent(inout) :: a, b
    integer, intent(in) :: first, second, third, fourth, a_key, b_key
    call turn(a, b, first)
    call turn(a, b, second)
    call turn(a, b, third)
    call turn(a, b, fourth)
    a = a + a_key
    b = b + b_key
  end subroutine mix

  pure subroutine turn(a, b, places)
    integer, intent(inout) :: a, b
    integer, intent(in) :: places
    a = a + b
    b = ieor(dshiftl(b, b, places), a)
  end subroutine turn
end module randomness
