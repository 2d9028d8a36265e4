! Unpacks codes from the low bits of each word upwards, and gives (code - zero)*scale.
!
! The result is `outer` spans, each cut into rows of `width`, of which the last may be short. So many
! rows as `shared` says have the same scales: one for the row, or with a `step` of 1, one for each element.
module dequantization
  use device, only: lanes
  implicit none (type, external)
  private
  public :: dequantize
contains
  !> A span takes `stored` codes, of which the last may be padding. `sign_bit` is a signed code's
  !> highest, or zero. With any `entries`, a code stands for that entry of the table. There are as
  !> many zeros as scales, or one; and the other way round.
  subroutine dequantize(words, table, scales, zeros, y, word_count, entries, scale_count, zero_count, bits, sign_bit, &
                        width, span, stored, outer, shared, step, row_stride, outer_stride)
    integer, value :: word_count, entries, scale_count, zero_count, bits, sign_bit
    integer, value :: width, span, stored, outer, shared, step, row_stride, outer_stride
    integer, intent(in) :: words(0:word_count - 1)
    real, intent(in) :: table(0:entries - 1), scales(0:scale_count - 1), zeros(0:zero_count - 1)
    real, intent(out) :: y(0:span - 1, 0:outer - 1)
    integer :: codes(0:lanes - 1)
    real :: values(0:lanes - 1), scale, zero
    integer :: run, row, o, first, last, source, at, per_word, word, l, w

    do concurrent (run=0:(width - 1)/lanes, row=0:(span - 1)/width, o=0:outer - 1) local(codes, values)
      first = row*width + run*lanes
      if (first >= span) cycle
      last = merge(0, min(lanes, width - run*lanes, span - first) - 1, lanes == 1)
      source = o*stored + first
      per_word = 5 - trailz(bits)  ! Its logarithm.
      if (lanes > 1 .and. bits == 8 .and. iand(ior(source, last + 1), 3) == 0) then
        do w = 0, last/4
          word = words(source/4 + w)
          do l = 0, 3
            codes(4*w + l) = ibits(word, 8*l, 8)
          end do
        end do
      else if (lanes > 1 .and. bits == 4 .and. iand(ior(source, last + 1), 7) == 0) then
        do w = 0, last/8
          word = words(source/8 + w)
          do l = 0, 7
            codes(8*w + l) = ibits(word, 4*l, 4)
          end do
        end do
      else
        do l = 0, last
          codes(l) = ibits(words(shiftr(source + l, per_word)), iand(source + l, maskr(per_word))*bits, bits)
        end do
      end if

      if (entries > 0) then
        do l = 0, last
          values(l) = table(codes(l))
        end do
      else
        values(:last) = real(ieor(codes(:last), sign_bit) - sign_bit)
      end if

      at = o*outer_stride + row/shared*row_stride + run*lanes*step
      if (step /= 0 .and. zero_count > 1) then
        values(:last) = values(:last) - zeros(at:at + last)
      else
        zero = zeros(min(at, zero_count - 1))
        values(:last) = values(:last) - zero
      end if
      if (step /= 0 .and. scale_count > 1) then
        do l = 0, last
          y(first + l, o) = values(l)*scales(at + l)
        end do
      else
        scale = scales(min(at, scale_count - 1))
        do l = 0, last
          y(first + l, o) = values(l)*scale
        end do
      end if
    end do
  end subroutine dequantize
end module dequantization
