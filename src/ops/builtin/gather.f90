! Copies the rows that indices name, along the middle axis. It moves bits, whatever they stand for.
module gathering
  use device, only: lanes
  use sporkle_kernel, only: atomic_add
  implicit none (type, external)
  private
  public :: gather
contains
  !> An index has one word, or two with the low one first. One that is out of range gives zeros, and
  !> leaves in `fault` the step's number, a count, and the sums of such indices' low and high words.
  subroutine gather(x, indices, fault, y, inner, length, out_length, outer, index_words, step)
    integer, value :: inner, length, out_length, outer, index_words, step
    integer, intent(in) :: x(0:inner - 1, 0:length - 1, outer), indices(index_words, out_length)
    integer, intent(inout) :: fault(4)
    integer, intent(out) :: y(0:inner - 1, out_length, outer)
    integer :: together, run, batch, k, j, o, last, low, high, source, l

    ! An iteration takes several short rows.
    together = merge(1, max(lanes/inner, 1), lanes == 1)
    do concurrent (run=0:(inner - 1)/lanes, batch=0:(out_length - 1)/together, o=1:outer)
      last = merge(0, min(lanes, inner - run*lanes) - 1, lanes == 1)
      do k = 0, merge(0, min(together, out_length - batch*together) - 1, lanes == 1)
        j = batch*together + k + 1
        low = indices(1, j)
        high = merge(indices(index_words, j), shifta(low, 31), index_words == 2)
        source = merge(low + length, low, low < 0)
        if (high == shifta(low, 31) .and. source >= 0 .and. source < length) then
          ! A single element has one or two words, for which a loop takes longer to begin than to run.
          y(run*lanes, j, o) = x(run*lanes, source, o)
          if (last > 0) y(run*lanes + 1, j, o) = x(run*lanes + 1, source, o)
          do l = 0, merge(last, -1, last > 1)
            y(run*lanes + l, j, o) = x(run*lanes + l, source, o)
          end do
        else
          do l = 0, last
            y(run*lanes + l, j, o) = 0
          end do
          if (run == 0 .and. o == 1) then
            fault(1) = step
            call atomic_add(fault(2), 1)
            call atomic_add(fault(3), low)
            call atomic_add(fault(4), high)
          end if
        end if
      end do
    end do
  end subroutine gather
end module gathering
