! Lists the places of the chosen elements, in order, and then those of the others.
module partitioning
  implicit none (type, external)
  private
  public :: partition
contains
  !> `ranks` counts the chosen elements up to and including each.
  subroutine partition(ranks, y, length)
    integer, value :: length
    integer, intent(in) :: ranks(0:length - 1)
    integer, intent(out) :: y(0:length - 1)
    integer :: i, before

    do concurrent (i=0:length - 1)
      before = merge(0, ranks(max(i - 1, 0)), i == 0)
      y(merge(before, ranks(length - 1) + i - before, ranks(i) > before)) = i
    end do
  end subroutine partition
end module partitioning
