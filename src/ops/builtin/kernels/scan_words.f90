! Running totals of signed integers of one or two words, or of float64, along the middle axis.
module scanning_words
  use doubles, only: double_less, double_product, double_sum, is_undefined
  use integers, only: high_product, high_sum, sign_word, signed_less
  use tree, only: blocks_at, fan, place_in_level, stride_at
  implicit none (type, external)
  private
  public :: scan_words

  ! As in builder.hpp.
  integer, parameter :: adding = 0, multiplying = 1, largest = 2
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
        if (j > merge(0, -1, rises)) call combine(is_real /= 0, combining, total_low, total_high, low, high)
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

  !> The result replaces the second number.
  pure subroutine combine(is_real, combining, a_low, a_high, low, high)
    logical, intent(in) :: is_real
    integer, intent(in) :: combining, a_low, a_high
    integer, intent(inout) :: low, high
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
  end subroutine combine
end module scanning_words
