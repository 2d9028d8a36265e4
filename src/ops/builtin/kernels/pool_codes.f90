! A max pool of 8-bit codes with their channels first, in runs of four words.
module pooling_of_codes
  implicit none (type, external)
  private
  public :: pool_codes
contains
  !> `flip` is the bits whose change makes a word's codes signed. A code is compared as a word's high byte.
  subroutine pool_codes(x, y, runs, images, flip, width, out_width, kernel_x, stride_x, dilation_x, pad_x, &
                        height, out_height, kernel_y, stride_y, dilation_y, pad_y)
    integer, value :: runs, images, flip, width, out_width, kernel_x, stride_x, dilation_x, pad_x
    integer, value :: height, out_height, kernel_y, stride_y, dilation_y, pad_y
    integer, intent(in) :: x(4, runs, 0:width - 1, 0:height - 1, images)
    integer, intent(out) :: y(4, runs, 0:out_width - 1, 0:out_height - 1, images)
    integer :: largest(4, 0:3), words(4), run, column, row, image, tap_x, tap_y, i, j, byte

    do concurrent (run=1:runs, column=0:out_width - 1, row=0:out_height - 1, image=1:images) local(largest, words)
      largest = ibset(0, 31)
      do tap_y = 0, kernel_y - 1
        j = row*stride_y + tap_y*dilation_y - pad_y
        do tap_x = 0, kernel_x - 1
          i = column*stride_x + tap_x*dilation_x - pad_x
          if (i < 0 .or. i >= width .or. j < 0 .or. j >= height) cycle
          words = ieor(x(:, run, i, j, image), flip)
          do byte = 0, 3
            largest(:, byte) = max(largest(:, byte), shiftl(words, 24 - 8*byte))
          end do
        end do
      end do
      words = flip
      do byte = 0, 3
        words = ieor(words, shiftl(shiftr(largest(:, byte), 24), 8*byte))
      end do
      y(:, run, column, row, image) = words
    end do
  end subroutine pool_codes
end module pooling_of_codes
