! Products of matrices of integers, which have one word or two, and wrap.
module multiplying_words
  use integers, only: high_product, high_sum
  implicit none (type, external)
  private
  public :: multiply_words
contains
  subroutine multiply_words(a, b, y, words, columns, depth, rows, batch)
    integer, value :: words, columns, depth, rows, batch
    integer, intent(in) :: a(words, depth, rows, batch), b(words, columns, depth, batch)
    integer, intent(out) :: y(words, columns, rows, batch)
    integer :: column, row, n, k, low, high, a_low, b_low

    do concurrent (column=1:columns, row=1:rows, n=1:batch)
      low = 0
      high = 0
      do k = 1, depth
        a_low = a(1, k, row, n)
        b_low = b(1, column, k, n)
        if (words == 2) high = high_sum(low, high, a_low*b_low, &
                                        high_product(a_low, a(words, k, row, n), b_low, b(words, column, k, n)))
        low = low + a_low*b_low
      end do
      y(words, column, row, n) = high
      y(1, column, row, n) = low
    end do
  end subroutine multiply_words
end module multiplying_words
