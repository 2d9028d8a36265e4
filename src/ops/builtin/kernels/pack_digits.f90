! Makes a number of each group of digits, and lays the numbers' bits end to end along each row.
module digit_packing
  use integers, only: high_product, high_sum
  implicit none (type, external)
  private
  public :: pack_digits
contains
  !> An element of `y` takes `unit_bits`, and a number `bits`. What is left over is zero.
  subroutine pack_digits(x, y, count, units, rows, unit_bits, base, group_size, bits)
    integer, value :: count, units, rows, unit_bits, base, group_size, bits
    integer, intent(in) :: x(0:count - 1, rows)
    integer, intent(out) :: y(0:units - 1, rows)
    integer :: unit, row, word, bit, group, place, low, high, j

    do concurrent (unit=0:units - 1, row=1:rows)
      word = 0
      low = 0
      high = 0
      do bit = 0, unit_bits - 1
        group = (unit*unit_bits + bit)/bits
        place = unit*unit_bits + bit - group*bits
        if (bit == 0 .or. place == 0) then
          low = 0
          high = 0
          do j = min((group + 1)*group_size, count) - 1, group*group_size, -1
            high = high_sum(low*base, high_product(low, high, base, 0), x(j, row), 0)
            low = low*base + x(j, row)
          end do
        end if
        word = ior(word, shiftl(ibits(merge(low, high, place < 32), iand(place, 31), 1), bit))
      end do
      y(unit, row) = word
    end do
  end subroutine pack_digits
end module digit_packing
