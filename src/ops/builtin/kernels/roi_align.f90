! RoiAlign. An iteration takes `lanes` neighbouring channels of one bin, and a pass some of that bin's samples.
module aligning_regions
  use device, only: lanes
  use functions, only: maximum, round_up
  implicit none (type, external)
  private
  public :: roi_align

  ! However long a bin is, fewer of its samples than the image's extent and this margin are near the image.
  integer, parameter :: margin = 5
  real, parameter :: most_samples = 2.0**30
contains
  !> A bin has `ratio` samples along each axis, or if that is zero, about one for each pixel. As in ONNX's reference,
  !> the largest is taken of the four weighted pixels around each sample.
  subroutine roi_align(x, corners, sources, y, channels, width, height, images, columns, rows, regions, in_pass, &
                       factor, ratio, shifts, takes_largest, pass)
    integer, value :: channels, width, height, images, columns, rows, regions, in_pass, ratio, pass
    real, value :: factor
    logical, value :: shifts, takes_largest
    real, intent(in) :: x(0:channels - 1, 0:width - 1, 0:height - 1, 0:images - 1), corners(4, regions)
    integer, intent(in) :: sources(regions)
    real, intent(inout) :: y(0:channels - 1, 0:columns - 1, 0:rows - 1, regions)
    real :: total(0:lanes - 1), left, top, step_x, step_y, at_x, at_y, w00, w01, w10, w11, a, b, c, d
    integer :: run, column, row, region, image, last, all_x, all_y, first_x, first_y, near_x, near_y, sample, l
    integer :: i, j, next_i, next_j
    logical :: is_inside

    do concurrent (run=0:(channels - 1)/lanes, column=0:columns - 1, row=0:rows - 1, region=1:regions) local(total)
      last = merge(0, min(lanes, channels - run*lanes) - 1, lanes == 1)
      call lay_out(corners(1, region), corners(3, region), column, columns, width, left, step_x, all_x, first_x, near_x)
      call lay_out(corners(2, region), corners(4, region), row, rows, height, top, step_y, all_y, first_y, near_y)
      if (pass > 0 .and. pass*in_pass >= near_x*near_y) cycle
      image = sources(region)
      ! A sample outside the image is zero.
      is_inside = near_x == all_x .and. near_y == all_y .and. near_x*near_y > 0
      total(:last) = merge(-huge(a), 0.0, takes_largest .and. is_inside)
      do sample = pass*in_pass, min(pass*in_pass + in_pass, near_x*near_y) - 1
        at_x = left + (first_x + mod(sample, near_x) + 0.5)*step_x
        at_y = top + (first_y + sample/near_x + 0.5)*step_y
        if (.not. (at_x >= -1 .and. at_x <= width .and. at_y >= -1 .and. at_y <= height)) then
          if (takes_largest) total(:last) = maximum(total(:last), 0.0)
          cycle
        end if
        call split(at_x, width, i, next_i)
        call split(at_y, height, j, next_j)
        w00 = (1 - at_y)*(1 - at_x)
        w01 = (1 - at_y)*at_x
        w10 = at_y*(1 - at_x)
        w11 = at_y*at_x
        do l = 0, last
          a = w00*x(run*lanes + l, i, j, image)
          b = w01*x(run*lanes + l, next_i, j, image)
          c = w10*x(run*lanes + l, i, next_j, image)
          d = w11*x(run*lanes + l, next_i, next_j, image)
          total(l) = merge(maximum(total(l), maximum(maximum(a, b), maximum(c, d))), total(l) + (a + b + c + d), &
                           takes_largest)
        end do
      end do
      do l = 0, last
        a = merge(total(l), total(l)/max(real(all_x)*all_y, 1.0), takes_largest)
        if (pass > 0) then
          b = y(run*lanes + l, column, row, region)
          a = merge(maximum(b, a), b + a, takes_largest)
        end if
        y(run*lanes + l, column, row, region) = a
      end do
    end do
  contains
    !> Along one axis, a bin begins at `start`, and has `samples` that are `step` apart. Only the `near` ones from
    !> `first` on can be in the image.
    subroutine lay_out(low, high, bin, bins, extent, start, step, samples, first, near)
      real, intent(in) :: low, high
      integer, intent(in) :: bin, bins, extent
      real, intent(out) :: start, step
      integer, intent(out) :: samples, first, near
      real :: origin, length
      origin = scaled(low) - merge(0.5, 0.0, shifts)
      length = scaled(high) - merge(0.5, 0.0, shifts) - origin
      length = merge(length, max(length, 1.0), shifts)/bins
      start = origin + bin*length
      samples = merge(ratio, counted(round_up(length)), ratio > 0)
      step = length/max(samples, 1)
      first = 0
      near = samples
      if (ratio == 0 .and. samples > extent + margin) then
        first = min(counted((-1 - start)/step - 0.5), samples)
        near = min(samples - first, extent + margin)
      end if
    end subroutine lay_out

    !> The limit keeps the product from being fused, which would change the number of samples on some devices.
    pure real function scaled(corner)
      real, intent(in) :: corner
      scaled = min(corner*factor, huge(corner))
    end function scaled
  end subroutine roi_align

  pure integer function counted(number)
    real, intent(in) :: number
    counted = int(merge(min(number, most_samples), 0.0, number > 0))
  end function counted

  !> Gives the pixels on either side of a position, and leaves of it the fraction between them.
  pure subroutine split(position, extent, low, high)
    real, intent(inout) :: position
    integer, intent(in) :: extent
    integer, intent(out) :: low, high
    position = max(position, 0.0)
    low = min(int(position), extent - 1)
    high = min(low + 1, extent - 1)
    position = merge(position - low, 0.0, high > low)
  end subroutine split
end module aligning_regions
