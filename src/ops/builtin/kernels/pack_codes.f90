! Quantises x(inner, channels, outer) into words of 8-bit codes with the channels first. The last
! word is filled up with the last channel's code.
module packing_of_codes
  use functions, only: to_code
  use device, only: lanes
  implicit none (type, external)
  private
  public :: pack_codes
contains
  subroutine pack_codes(x, y, inner, channels, outer, scale, zero, least)
    integer, value :: inner, channels, outer
    real, value :: scale, zero, least
    real, intent(in) :: x(0:inner - 1, 0:channels - 1, outer)
    integer, intent(out) :: y(0:(channels - 1)/4, 0:inner - 1, outer)
    integer :: codes(0:lanes - 1), run, word, o, last, byte, l

    do concurrent (run=0:(inner - 1)/lanes, word=0:(channels - 1)/4, o=1:outer) local(codes)
      last = merge(0, min(lanes, inner - run*lanes) - 1, lanes == 1)
      codes(:last) = 0
      do byte = 0, 3
        do l = 0, last
          codes(l) = ior(codes(l), shiftl(iand(255, &
                     int(to_code(x(run*lanes + l, min(4*word + byte, channels - 1), o), scale, zero, least))), 8*byte))
        end do
      end do
      y(word, run*lanes:run*lanes + last, o) = codes(:last)
    end do
  end subroutine pack_codes
end module packing_of_codes
