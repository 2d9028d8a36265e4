! Multiplies each row by the matrices that it has chosen, where they lie.
module grouped_products
  use device, only: lanes
  implicit none (type, external)
  private
  public :: grouped_product

  integer, parameter :: block_terms = 128
contains
  subroutine grouped_product(x, weights, chosen, y, depth, columns, groups, choices, rows)
    integer, value :: depth, columns, groups, choices, rows
    real, intent(in) :: x(depth, rows), weights(0:columns - 1, depth, 0:groups - 1)
    integer, intent(in) :: chosen(choices, rows)
    real, intent(out) :: y(0:columns - 1, choices, rows)
    real :: total(0:lanes - 1), part(0:lanes - 1)
    integer :: run, choice, row, first, last, group, start, k, l

    do concurrent (run=0:(columns - 1)/lanes, choice=1:choices, row=1:rows) local(total, part)
      first = run*lanes
      last = merge(0, min(lanes, columns - first) - 1, lanes == 1)
      group = chosen(choice, row)
      total = 0
      do start = 1, depth, block_terms
        part = 0
        do k = start, start + min(block_terms - 1, depth - start)
          do l = 0, last
            part(l) = part(l) + x(k, row)*weights(first + l, k, group)
          end do
        end do
        total = total + part
      end do
      do l = 0, last
        y(first + l, choice, row) = total(l)
      end do
    end do
  end subroutine grouped_product
end module grouped_products
