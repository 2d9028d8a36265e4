! Copies bits from one dtype to another.
module copying_words
  implicit none (type, external)
  private
  public :: copy_words
contains
  subroutine copy_words(x, y, length)
    integer, value :: length
    integer, intent(in) :: x(length)
    integer, intent(out) :: y(length)
    integer :: i

    do concurrent (i=1:length)
      y(i) = x(i)
    end do
  end subroutine copy_words
end module copying_words
