! Copies rows to the places that targets name. It moves bits, whatever they stand for.
module scattering
  use device, only: lanes
  implicit none (type, external)
  private
  public :: scatter
contains
  !> The row targets(j) becomes the update order(j). Equal targets lie side by side, and the last of them counts.
  subroutine scatter(targets, order, updates, y, width, number, rows)
    integer, value :: width, number, rows
    integer, intent(in) :: targets(number), order(number), updates(0:width - 1, 0:number - 1)
    integer, intent(inout) :: y(0:width - 1, 0:rows - 1)
    integer :: run, j, row, source, last, l

    do concurrent (run=0:(width - 1)/lanes, j=1:number)
      row = targets(j)
      if (j < number .and. targets(min(j + 1, number)) == row) cycle
      source = order(j)
      last = merge(0, min(lanes, width - run*lanes) - 1, lanes == 1)
      y(run*lanes, row) = updates(run*lanes, source)
      do l = 0, merge(last, -1, last > 0)
        y(run*lanes + l, row) = updates(run*lanes + l, source)
      end do
    end do
  end subroutine scatter
end module scattering
