! Finishes the result of code_sums.f90, as ops/gemm/requantisation.hpp defines it.
module requantising
  use functions, only: clip, code_in, round_to_even
  implicit none (type, external)
  private
  public :: requantise_sums

  integer, parameter :: first_least = 0, first_most = 1, step = 2, residual_step = 3, residual_zero = 4
  integer, parameter :: least = 5, most = 6, zero = 7
contains
  !> It writes either words of codes or reals.
  subroutine requantise_sums(sums, factors, residual, levels, codes, reals, quads, pixels, &
                             has_residual, is_residual_signed, rounds_first, gives_codes)
    integer, value :: quads, pixels
    logical, value :: has_residual, is_residual_signed, rounds_first, gives_codes
    integer, intent(in) :: sums(0:3, quads, pixels), residual(quads, pixels)
    real, intent(in) :: factors(0:3, quads, 0:2), levels(0:7)
    integer, intent(inout) :: codes(quads, pixels)
    real, intent(inout) :: reals(0:3, quads, pixels)
    integer :: quad, pixel, f, word
    real :: y

    do concurrent (quad=1:quads, pixel=1:pixels)
      word = 0
      do f = 0, 3
        y = real(sums(f, quad, pixel))*factors(f, quad, 1) + factors(f, quad, 2)
        if (rounds_first) y = round_to_even(clip(y, levels(first_least), levels(first_most)))*levels(step)
        if (has_residual) then
          y = y + (real(code_in(residual(quad, pixel), f, is_residual_signed)) - levels(residual_zero)) &
              *levels(residual_step)
        end if
        y = clip(y, levels(least), levels(most))
        if (gives_codes) then
          word = ior(word, shiftl(iand(int(round_to_even(y) + levels(zero)), 255), 8*f))
        else
          reals(f, quad, pixel) = y
        end if
      end do
      if (gives_codes) codes(quad, pixel) = word
    end do
  end subroutine requantise_sums
end module requantising
