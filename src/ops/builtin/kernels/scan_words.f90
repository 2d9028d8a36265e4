! Running totals of signed integers of one or two words, or of float64, along the middle axis.
module scanning_words
  use doubles, only: combine_words
  use integers, only: sign_word
  use tree, only: blocks_at, fan, place_in_level, stride_at
  implicit none (type, external)
  private
  public :: scan_words
contains
  subroutine scan_words(x, y, words, is_real, inner, length, outer, combining, levels, pass)
    integer, value :: words, is_real, inner, length, outer, combining, levels, pass
    integer, intent(in) :: x(words, inner, 0:length - 1, outer)
    integer, intent(inout) :: y(words, inner, 0:length - 1, outer)
    integer :: stride, i, block_number, o, j, at, total_low, total_high, low, high
    logical :: rises

    stride = stride_at(levels, pass)
    do concurrent (i=1:inner, block_number=0:blocks_at(length, stride) - 1, o=1:outer)
      rises = pass < levels
      total_low = 0
      total_high = 0
      ! On the way down it begins with the element before the block, and leaves out the block's last.
      do j = merge(0, merge(fan, -1, block_number == 0), rises), &
        min(fan - 1, (length - 1)/stride - block_number*fan) - merge(0, 1, rises)
        at = place_in_level(block_number*fan + j, stride, length)
        if (pass == 0) then
          low = x(1, i, at, o)
          high = merge(x(words, i, at, o), sign_word(low), words == 2)
        else
          low = y(1, i, at, o)
          high = merge(y(words, i, at, o), sign_word(low), words == 2)
        end if
        if (j > merge(0, -1, rises)) call combine_words(is_real /= 0, combining, total_low, total_high, low, high)
        if (rises .or. j < 0) then
          total_low = low
          total_high = high
        end if
        if (j >= 0) then
          y(words, i, at, o) = high
          y(1, i, at, o) = low
        end if
      end do
    end do
  end subroutine scan_words
end module scanning_words
