! Any convolution or matrix product, as a tiled matrix product that gathers its input as it goes. It is for a device
! that takes only the kernel language, and for float64 on any GPU. Sizes and strides are scalars, so
! one program serves every shape and layout.
!
! A workgroup makes a tile of pixels by filters, of one group. The sums advance `depth` terms at a
! step, through shared memory. A term is a channel and a tap. With several `splits`, a workgroup
! takes only a part of the terms, and `y` has a whole output for each.
module convolution
  use activations, only: wp
  use epilogue, only: deliver, end_block, last
  use sporkle_kernel, only: barrier, group_index, thread_index
  use tiling, only: threads, depth, block_terms, tile_pixels, tile_filters, own_pixels, own_filters
  implicit none (type, external)
  private
  public :: convolve
  integer, parameter :: abreast = tile_pixels/own_pixels, gatherers = threads/depth
  integer, parameter :: gathers = tile_pixels/gatherers
contains
  !> `channels` and `filters` are one group's. The letters n, c, h and w end the names of strides.
  !> The groups form rows of `inner_groups`, and the strides that end in g and i run down and along.
  !@kernel(local_size=threads, groups=[parts(pixels, tile_pixels), parts(filters, tile_filters), groups*splits])
  subroutine convolve(x, w, bias, residual, operand, y, pixels, groups, channels, filters, splits, &
                      height, out_height, kernel_height, stride_down, dilation_down, pad_top, &
                      width, out_width, kernel_width, stride_across, dilation_across, pad_left, &
                      x_n, x_c, x_h, x_w, y_n, y_c, y_h, y_w, filter_stride, term_stride, &
                      inner_groups, x_g, x_i, w_g, w_i, y_g, y_i, x_first, factor, biases, &
                      r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, &
                      has_bias, has_residual, activation, slope)
    real(wp), intent(in) :: x(0:last), w(0:last), bias(0:last), residual(0:last), operand(0:last)
    real(wp), intent(inout) :: y(0:last)
    integer, value :: pixels, groups, channels, filters, splits
    integer, value :: height, out_height, kernel_height, stride_down, dilation_down, pad_top
    integer, value :: width, out_width, kernel_width, stride_across, dilation_across, pad_left
    integer, value :: x_n, x_c, x_h, x_w, y_n, y_c, y_h, y_w, filter_stride, term_stride
    integer, value :: inner_groups, x_g, x_i, w_g, w_i, y_g, y_i, x_first, biases
    integer, value :: r_first, r_pitch, o_first, o_pitch, y_first, y_pitch
    real(wp), value :: factor
    logical, value :: has_bias, has_residual
    integer, value :: activation
    real(wp), value :: slope
    ! The extra column staggers the stores over the banks of shared memory.
    real(wp) :: x_tile(0:tile_pixels, 0:depth - 1), w_tile(0:tile_filters, 0:depth - 1)
    !@shared x_tile, w_tile
    real(wp), dimension(0:own_pixels - 1, 0:own_filters - 1) :: sums, totals
    integer :: images(0:gathers - 1), tops(0:gathers - 1), lefts(0:gathers - 1)
    integer :: t, first_pixel, first_filter, group, split, terms, steps, step, i, j, k
    integer :: x_start, w_start, y_start

    t = thread_index() - 1
    first_pixel = (group_index(1) - 1)*tile_pixels
    first_filter = (group_index(2) - 1)*tile_filters
    group = (group_index(3) - 1)/splits
    split = mod(group_index(3) - 1, splits)
    x_start = x_first + group/inner_groups*x_g + mod(group, inner_groups)*x_i
    w_start = group/inner_groups*w_g + mod(group, inner_groups)*w_i
    y_start = group/inner_groups*y_g + mod(group, inner_groups)*y_i
    terms = channels*kernel_height*kernel_width
    ! Pixels and filters past the end repeat the last, and are not stored.
    do i = 0, gathers - 1
      call locate(min(first_pixel + t/depth + i*gatherers, pixels - 1), images(i), tops(i), lefts(i))
    end do
    tops = tops*stride_down - pad_top
    lefts = lefts*stride_across - pad_left

    sums = 0
    totals = 0
    steps = parts(parts(terms, depth), splits)
    do step = split*steps, min((split + 1)*steps, parts(terms, depth)) - 1
      call gather(step*depth + mod(t, depth))
      call barrier()
      do k = 0, depth - 1
        do j = 0, own_filters - 1
          do i = 0, own_pixels - 1
            sums(i, j) = sums(i, j) + x_tile(own_pixel(i), k)*w_tile(own_filter(j), k)
          end do
        end do
      end do
      call barrier()
      if (mod(step + 1, block_terms/depth) /= 0) cycle
      do j = 0, own_filters - 1
        do i = 0, own_pixels - 1
          call end_block(totals(i, j), sums(i, j))
        end do
      end do
    end do

    do i = 0, own_pixels - 1
      do j = 0, own_filters - 1
        call finish(first_pixel + own_pixel(i), first_filter + own_filter(j), totals(i, j) + sums(i, j))
      end do
    end do

  contains

    pure integer function own_pixel(index)
      integer, intent(in) :: index
      own_pixel = mod(t, abreast) + index*abreast
    end function own_pixel

    pure integer function own_filter(index)
      integer, intent(in) :: index
      own_filter = t/abreast*own_filters + index
    end function own_filter

    pure subroutine locate(pixel, image, row, column)
      integer, intent(in) :: pixel
      integer, intent(out) :: image, row, column
      image = pixel/(out_height*out_width)
      row = mod(pixel/out_width, out_height)
      column = mod(pixel, out_width)
    end subroutine locate

    !> The thread's share of one term. Padding, and terms past the end, are zero.
    subroutine gather(term)
      integer, intent(in) :: term
      integer :: channel, down, across, row, column, n, filter
      real(wp) :: element
      channel = term/(kernel_height*kernel_width)
      down = mod(term/kernel_width, kernel_height)*dilation_down
      across = mod(term, kernel_width)*dilation_across
      do n = 0, gathers - 1
        row = tops(n) + down
        column = lefts(n) + across
        element = 0
        if (term < terms .and. row >= 0 .and. row < height .and. column >= 0 .and. column < width) then
          element = x(x_start + images(n)*x_n + channel*x_c + row*x_h + column*x_w)
        end if
        x_tile(t/depth + n*gatherers, mod(t, depth)) = element
      end do
      do n = t/depth, tile_filters - 1, gatherers
        filter = min(first_filter + n, filters - 1)
        element = 0
        if (term < terms) element = w(w_start + filter*filter_stride + term*term_stride)
        w_tile(n, mod(t, depth)) = element
      end do
    end subroutine gather

    subroutine finish(pixel, filter, total)
      integer, intent(in) :: pixel, filter
      real(wp), intent(in) :: total
      integer :: image, row, column, place
      if (pixel >= pixels .or. filter >= filters) return
      call locate(pixel, image, row, column)
      place = y_start + image*y_n + filter*y_c + row*y_h + column*y_w
      call deliver(factor*total, split*pixels*groups*filters + place, mod(group*filters + filter, biases), &
                   bias, residual, operand, y, biases, out_height, out_width, &
                   r_first, r_pitch, o_first, o_pitch, y_first, y_pitch, has_bias, has_residual, activation, slope)
    end subroutine finish
  end subroutine convolve

  pure integer function parts(extent, part)
    integer, intent(in) :: extent, part
    parts = (extent - 1)/part + 1
  end function parts
end module convolution
