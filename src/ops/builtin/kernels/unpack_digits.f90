! The inverse of pack_digits.f90. A number is held in limbs of 16 bits, so that dividing it by the
! base needs no integer of 64.
module digit_unpacking
  implicit none (type, external)
  private
  public :: unpack_digits
contains
  !> A row takes `bytes` of the words. A number that is too large gives a first digit of `base`.
  subroutine unpack_digits(words, y, word_count, count, bytes, rows, base, group_size, bits)
    integer, value :: word_count, count, bytes, rows, base, group_size, bits
    integer, intent(in) :: words(0:word_count - 1)
    integer, intent(out) :: y(0:count - 1, 0:rows - 1)
    integer :: limbs(0:3), group, row, bit, place, byte, rest, j, limb

    do concurrent (group=0:(count - 1)/group_size, row=0:rows - 1) local(limbs)
      limbs = 0
      do bit = 0, bits - 1
        place = group*bits + bit
        byte = row*bytes + place/8
        limbs(bit/16) = ior(limbs(bit/16), &
                            shiftl(ibits(words(byte/4), 8*iand(byte, 3) + iand(place, 7), 1), iand(bit, 15)))
      end do
      do j = group*group_size, (group + 1)*group_size - 1
        rest = 0
        do limb = (bits - 1)/16, 0, -1
          rest = shiftl(rest, 16) + limbs(limb)
          limbs(limb) = rest/base
          rest = rest - limbs(limb)*base
        end do
        if (j < count) y(j, row) = rest
      end do
      if (ior(ior(limbs(0), limbs(1)), ior(limbs(2), limbs(3))) /= 0) y(group*group_size, row) = base
    end do
  end subroutine unpack_digits
end module digit_unpacking
