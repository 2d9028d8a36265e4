! One pass of Stockham's fast Fourier transform, for any radix. A signal's real parts come before its imaginary
! ones, and neighbouring signals lie side by side, so that they share each root of unity.
!
! Before a pass, element k*apart*radix + j is frequency k of every (apart*radix)th sample from the jth on. The
! pass joins `radix` such transforms into one, of samples that are `apart` apart.
module fourier_transform
  use device, only: lanes
  implicit none (type, external)
  private
  public :: fourier
contains
  !> `plan` has the radix and `apart` of each pass. Passes write y and `spare` in turn, and the last writes y.
  subroutine fourier(x, plan, roots, y, spare, signals, length, passes, pass)
    integer, value :: signals, length, passes, pass
    real, intent(in) :: x(0:signals - 1, 0:length - 1, 2), roots(2, 0:length - 1)
    integer, intent(in) :: plan(2, 0:passes - 1)
    real, intent(inout) :: y(0:signals - 1, 0:length - 1, 2), spare(0:signals - 1, 0:length - 1, 2)
    real, dimension(0:lanes - 1) :: re, im
    real :: c, s
    integer :: run, at, first, last, radix, apart, turn, source, root, q, l
    logical :: writes_y

    do concurrent (run=0:(signals - 1)/lanes, at=0:length - 1) local(re, im)
      first = run*lanes
      last = merge(0, min(lanes, signals - first) - 1, lanes == 1)
      writes_y = .not. btest(passes - 1 - pass, 0)
      radix = plan(1, pass)
      apart = plan(2, pass)
      turn = at - mod(at, apart)
      source = mod(turn, length/radix)*radix + at - turn
      root = 0
      re(:last) = 0
      im(:last) = 0
      do q = 1, radix
        c = roots(1, root)
        s = roots(2, root)
        if (pass == 0) then
          do l = 0, last
            call add_turned(re(l), im(l), x(first + l, source, 1), x(first + l, source, 2), c, s)
          end do
        else if (writes_y) then
          do l = 0, last
            call add_turned(re(l), im(l), spare(first + l, source, 1), spare(first + l, source, 2), c, s)
          end do
        else
          do l = 0, last
            call add_turned(re(l), im(l), y(first + l, source, 1), y(first + l, source, 2), c, s)
          end do
        end if
        source = source + apart
        root = root + turn - merge(length, 0, root + turn >= length)
      end do
      if (writes_y) then
        do l = 0, last
          y(first + l, at, 1) = re(l)
          y(first + l, at, 2) = im(l)
        end do
      else
        do l = 0, last
          spare(first + l, at, 1) = re(l)
          spare(first + l, at, 2) = im(l)
        end do
      end if
    end do
  end subroutine fourier

  pure subroutine add_turned(re, im, a, b, c, s)
    real, intent(inout) :: re, im
    real, intent(in) :: a, b, c, s
    re = re + (a*c - b*s)
    im = im + (a*s + b*c)
  end subroutine add_turned
end module fourier_transform
