! Interpolates images of up to three dimensions at given positions. An iteration takes `lanes` neighbouring channels.
module grid_sampling
  use device, only: lanes
  use functions, only: round_to_even
  implicit none (type, external)
  private
  public :: grid_sample

  ! The values of `units`: pixels, or from -1 to 1 between the corner pixels' centres or their edges.
  integer, parameter :: pixels = 0, corner_centres = 1
  ! The values of `outside`. 1 repeats the border.
  integer, parameter :: zeros = 0, reflection = 2
  ! A position beyond this counts as this, so that it is an integer.
  real, parameter :: farthest = 2.0**30
contains
  !> There are 1, 2 or 4 `taps` along each axis, for the nearest pixel, a line or a cubic.
  subroutine grid_sample(x, grid, y, channels, width, height, depth, images, points, dimensions, taps, units, outside)
    integer, value :: channels, width, height, depth, images, points, dimensions, taps, units, outside
    real, intent(in) :: x(0:channels - 1, 0:width - 1, 0:height - 1, 0:depth - 1, images)
    real, intent(in) :: grid(dimensions, points, images)
    real, intent(out) :: y(0:channels - 1, points, images)
    real :: total(0:lanes - 1), weights(4, 3), position, weight
    integer :: sources(4, 3), run, point, image, last, axis, length, i, j, k, l

    do concurrent (run=0:(channels - 1)/lanes, point=1:points, image=1:images) local(total, weights, sources)
      last = merge(0, min(lanes, channels - run*lanes) - 1, lanes == 1)
      sources(1, :) = 0
      weights(1, :) = 1
      do axis = 1, dimensions
        length = merge(width, merge(height, depth, axis == 2), axis == 1)
        position = in_pixels(grid(axis, point, image), length, units)
        if (taps == 1) position = round_to_even(position)
        k = floor(merge(-farthest, position, isnan(position))) - (taps - 1)/2
        do i = 1, taps
          sources(i, axis) = source_of(k + i - 1, length, units, outside)
          weights(i, axis) = weight_of(abs(position - (k + (taps - 1)/2) - (i - 1 - (taps - 1)/2)), taps)
        end do
      end do
      total(:last) = 0
      do k = 1, merge(taps, 1, dimensions > 2)
        do j = 1, merge(taps, 1, dimensions > 1)
          do i = 1, taps
            if (min(sources(i, 1), sources(j, 2), sources(k, 3)) < 0) cycle
            weight = weights(i, 1)*weights(j, 2)*weights(k, 3)
            do l = 0, last
              total(l) = total(l) + weight*x(run*lanes + l, sources(i, 1), sources(j, 2), sources(k, 3), image)
            end do
          end do
        end do
      end do
      do l = 0, last
        y(run*lanes + l, point, image) = total(l)
      end do
    end do
  end subroutine grid_sample

  pure real function in_pixels(given, length, units)
    real, intent(in) :: given
    integer, intent(in) :: length, units
    real :: doubled
    if (units == pixels) then
      in_pixels = within_reach(given)
    else
      ! The limit also keeps the product from being fused, which would move a tie between two pixels on some devices.
      doubled = within_reach((given + 1)*merge(length - 1, length, units == corner_centres))
      in_pixels = 0.5*(doubled - merge(0, 1, units == corner_centres))
    end if
  end function in_pixels

  pure real function within_reach(position)
    real, intent(in) :: position
    within_reach = merge(sign(farthest, position), position, abs(position) > farthest)
  end function within_reach

  !> The pixel that stands for a place, which may be outside the axis. It is -1 for a zero.
  pure integer function source_of(place, length, units, outside)
    integer, intent(in) :: place, length, units, outside
    integer :: period, phase
    source_of = place
    if (place >= 0 .and. place < length) return
    if (outside == reflection) then
      period = max(2*merge(length - 1, length, units == corner_centres), 1)
      phase = modulo(place, period)
      source_of = merge(phase, period - phase - merge(0, 1, units == corner_centres), phase < length)
    end if
    source_of = merge(-1, min(max(source_of, 0), length - 1), outside == zeros)
  end function source_of

  pure real function weight_of(distance, taps)
    real, intent(in) :: distance
    integer, intent(in) :: taps
    real, parameter :: a = -0.75
    if (taps < 4) then
      weight_of = 1 - distance
    else if (distance <= 1) then
      weight_of = ((a + 2)*distance - (a + 3))*distance*distance + 1
    else
      weight_of = a*(distance - 1)*(distance - 2)*(distance - 2)
    end if
  end function weight_of
end module grid_sampling
