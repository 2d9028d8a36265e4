! Max pooling along the middle axis, which carries along where each element came from.
module pooling_places
  implicit none (type, external)
  private
  public :: pool_places
contains
  !> Takes the first of equal elements, or the first NaN. A negative place stands for no element.
  subroutine pool_places(x, places, y, chosen, inner, length, out_length, outer, taps, stride, dilation, pad)
    integer, value :: inner, length, out_length, outer, taps, stride, dilation, pad
    real, intent(in) :: x(inner, 0:length - 1, outer)
    integer, intent(in) :: places(inner, 0:length - 1, outer)
    real, intent(out) :: y(inner, 0:out_length - 1, outer)
    integer, intent(out) :: chosen(inner, 0:out_length - 1, outer)
    real :: largest, next
    integer :: i, j, o, tap, source, place

    do concurrent (i=1:inner, j=0:out_length - 1, o=1:outer)
      largest = 0
      place = -1
      do tap = 0, taps - 1
        source = j*stride + tap*dilation - pad
        if (source < 0 .or. source >= length) cycle
        next = x(i, source, o)
        if (place < 0 .or. next > largest .or. (isnan(next) .and. .not. isnan(largest))) then
          largest = next
          place = places(i, source, o)
        end if
      end do
      y(i, j, o) = largest
      chosen(i, j, o) = place
    end do
  end subroutine pool_places
end module pooling_places
