module unfolding
  implicit none (type, external)
  private
  public :: im2col
contains
  ! Makes each window of image(width, height, channels) a column, so that a convolution becomes a
  ! matrix product. `taps` is odd, and the image is padded with zeros.
  pure subroutine im2col(image, taps, columns)
    real, intent(in) :: image(:, :, :)
    integer, intent(in) :: taps
    real, intent(out) :: columns(0:taps**2*size(image, 3) - 1, size(image, 1), size(image, 2))
    integer :: term, i, j, x, y
    do concurrent (term = 0:ubound(columns, 1), i = 1:size(image, 1), j = 1:size(image, 2)) local(x, y)
      x = i + mod(term, taps) - taps/2
      y = j + mod(term/taps, taps) - taps/2
      if (x >= 1 .and. x <= size(image, 1) .and. y >= 1 .and. y <= size(image, 2)) then
        columns(term, i, j) = image(x, y, term/taps**2 + 1)
      else
        columns(term, i, j) = 0
      end if
    end do
  end subroutine im2col
end module unfolding
