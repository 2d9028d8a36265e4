! Expands the weights that panel_product reads, for a product of many rows. The result has a row for each term.
module panel_unpacking
  use device, only: lanes
  implicit none (type, external)
  private
  public :: unpack_panels
contains
  subroutine unpack_panels(words, scales, zeros, y, bits, width, block_words, blocks, panels, zero_count)
    integer, value :: bits, width, block_words, blocks, panels, zero_count
    integer, intent(in) :: words(0:width - 1, 0:block_words*blocks - 1, 0:panels - 1)
    real, intent(in) :: scales(0:width*blocks*panels - 1), zeros(0:zero_count - 1)
    real, intent(out) :: y(0:width - 1, 0:panels - 1, 0:32/bits - 1, 0:block_words*blocks - 1)
    real :: zero(0:lanes - 1)
    integer :: run, panel, w, first, last, at, j, l

    do concurrent (run=0:(width - 1)/lanes, panel=0:panels - 1, w=0:block_words*blocks - 1) local(zero)
      first = run*lanes
      last = merge(0, min(lanes, width - first) - 1, lanes == 1)
      at = (panel*blocks + w/block_words)*width + first
      zero = zeros(0)
      if (zero_count > 1) zero(:last) = zeros(at:at + last)
      do j = 0, 32/bits - 1
        do l = 0, last
          y(first + l, panel, j, w) = (real(ibits(words(first + l, w, panel), bits*j, bits)) - zero(l))*scales(at + l)
        end do
      end do
    end do
  end subroutine unpack_panels
end module panel_unpacking
