! The whole numbers from zero, from which operators compute their indices.
module counting
  implicit none (type, external)
  private
  public :: iota
contains
  subroutine iota(y, length)
    integer, value :: length
    integer, intent(out) :: y(0:length - 1)
    integer :: i

    do concurrent (i=0:length - 1)
      y(i) = i
    end do
  end subroutine iota
end module counting
