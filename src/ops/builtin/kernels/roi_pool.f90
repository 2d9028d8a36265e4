! MaxRoiPool. An iteration takes `lanes` neighbouring channels of one bin, and a pass some of that bin's pixels.
module pooling_regions
  use device, only: lanes
  use functions, only: maximum, round_down, round_up
  implicit none (type, external)
  private
  public :: roi_pool
contains
  !> A bin with no pixel is zero.
  subroutine roi_pool(x, corners, sources, y, channels, width, height, images, columns, rows, regions, in_pass, &
                      factor, pass)
    integer, value :: channels, width, height, images, columns, rows, regions, in_pass, pass
    real, value :: factor
    real, intent(in) :: x(0:channels - 1, 0:width - 1, 0:height - 1, 0:images - 1), corners(4, regions)
    integer, intent(in) :: sources(regions)
    real, intent(inout) :: y(0:channels - 1, 0:columns - 1, 0:rows - 1, regions)
    integer :: run, column, row, region, image, last, left, top, across, down, pixel, i, j, c

    do concurrent (run=0:(channels - 1)/lanes, column=0:columns - 1, row=0:rows - 1, region=1:regions)
      last = merge(run, min(channels, run*lanes + lanes) - 1, lanes == 1)
      call bound(corners(1, region)*factor, corners(3, region)*factor, column, columns, width, left, across)
      call bound(corners(2, region)*factor, corners(4, region)*factor, row, rows, height, top, down)
      image = sources(region)
      if (pass == 0) y(run*lanes:last, column, row, region) = merge(-huge(factor), 0.0, across*down > 0)
      do pixel = pass*in_pass, min(pass*in_pass + in_pass, across*down) - 1
        i = left + mod(pixel, across)
        j = top + pixel/across
        do c = run*lanes, last
          y(c, column, row, region) = maximum(y(c, column, row, region), x(c, i, j, image))
        end do
      end do
    end do
  end subroutine roi_pool

  !> The pixels of a bin along one axis.
  pure subroutine bound(low, high, bin, bins, extent, first, pixels)
    real, intent(in) :: low, high
    integer, intent(in) :: bin, bins, extent
    integer, intent(out) :: first, pixels
    real :: length
    length = max(anint(high) - anint(low) + 1, 1.0)/bins
    first = within(anint(low) + round_down(bin*length), extent)
    pixels = max(within(anint(low) + round_up((bin + 1)*length), extent) - first, 0)
  end subroutine bound

  pure integer function within(place, extent)
    real, intent(in) :: place
    integer, intent(in) :: extent
    within = merge(extent, int(merge(place, 0.0, place > 0 .and. place < extent)), place >= extent)
  end function within
end module pooling_regions
