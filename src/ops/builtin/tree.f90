! The tree in which a scan works in place. A level has every `stride`th element of an axis, and its last.
! On the way up, each pass scans its level in blocks, whose last elements make the next level; so the axis's
! last element then holds the total. On the way down, the rest of each block gets what came before the block.
module tree
  implicit none (type, external)
  public

  !> As in scan.cpp.
  integer, parameter :: fan_bits = 6, fan = 2**fan_bits
contains
  pure integer function stride_at(levels, pass)
    integer, intent(in) :: levels, pass
    stride_at = shiftl(1, fan_bits*min(pass, 2*levels - 2 - pass))
  end function stride_at

  pure integer function blocks_at(length, stride)
    integer, intent(in) :: length, stride
    blocks_at = (length - 1)/stride/fan + 1
  end function blocks_at

  pure integer function place_in_level(element, stride, length)
    integer, intent(in) :: element, stride, length
    place_in_level = element*stride + min(stride, length - element*stride) - 1
  end function place_in_level
end module tree
