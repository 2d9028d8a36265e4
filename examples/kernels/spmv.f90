module sparse
  implicit none (type, external)
  private
  public :: spmv
contains
  ! y = matmul(a, x), for a matrix in compressed sparse rows. The entries of row i are those from
  ! starts(i) up to starts(i + 1). Starts and columns count from 0, as SciPy's do.
  pure subroutine spmv(starts, columns, values, x, y)
    integer, intent(in) :: starts(:), columns(0:)
    real, intent(in) :: values(0:size(columns) - 1), x(0:)
    real, intent(out) :: y(size(starts) - 1)
    integer :: i, k
    real :: total
    do concurrent (i = 1:size(y))
      total = 0
      do k = starts(i), starts(i + 1) - 1
        total = total + values(k)*x(columns(k))
      end do
      y(i) = total
    end do
  end subroutine spmv
end module sparse
