! The sums of a convolution of 8-bit codes, from their offsets on. Arrays of codes are words, and an
! iteration gives four filters of one pixel.
module sums_of_codes
  use functions, only: code_in
  implicit none (type, external)
  private
  public :: code_sums
contains
  subroutine code_sums(x, w, offsets, y, images, words, quads, &
                       height, out_height, kernel_y, stride_y, dilation_y, pad_y, &
                       width, out_width, kernel_x, stride_x, dilation_x, pad_x, padding, is_signed)
    integer, value :: images, words, quads, height, out_height, kernel_y, stride_y, dilation_y, pad_y
    integer, value :: width, out_width, kernel_x, stride_x, dilation_x, pad_x, padding
    logical, value :: is_signed
    integer, intent(in) :: x(words, 0:width - 1, 0:height - 1, images), offsets(4, quads)
    integer, intent(in) :: w(words, 0:kernel_x*kernel_y - 1, 4, quads)
    integer, intent(out) :: y(4, quads, 0:out_width - 1, 0:out_height - 1, images)
    integer :: sums(4), quad, column, row, image, tap, i, j, k, word, f, byte, code

    do concurrent (quad=1:quads, column=0:out_width - 1, row=0:out_height - 1, image=1:images) local(sums)
      sums = offsets(:, quad)
      do tap = 0, kernel_x*kernel_y - 1
        j = row*stride_y + tap/kernel_x*dilation_y - pad_y
        i = column*stride_x + mod(tap, kernel_x)*dilation_x - pad_x
        do k = 1, words
          word = padding
          if (i >= 0 .and. i < width .and. j >= 0 .and. j < height) word = x(k, i, j, image)
          do byte = 0, 3
            code = code_in(word, byte, is_signed) - merge(0, 128, is_signed)
            do f = 1, 4
              sums(f) = sums(f) + code*code_in(w(k, tap, f, quad), byte, .true.)
            end do
          end do
        end do
      end do
      y(:, quad, column, row, image) = sums
    end do
  end subroutine code_sums
end module sums_of_codes
