"""Statements and procedures, against gfortran. Reals are chosen so that results are exact."""

import itertools

import numpy as np
import pytest


def test_loops_and_jumps(write, agrees):
    path = write("""
        subroutine k(first, last, step, r)
          integer, intent(in) :: first(:), last(:), step(:)
          integer, intent(out) :: r(6, size(first))
          integer :: i, j, l, n
          do concurrent (i = 1:size(first)) local(j, l, n)
            n = 0
            do j = first(i), last(i), step(i)
              n = n + j
            end do
            r(1:2, i) = [n, j]
            do j = last(i), first(i), -2
              if (j == 1) cycle
              n = 2 * n + 1
            end do
            r(3, i) = n + j
            outer: do j = 1, 4
              inner: do l = j, 5
                test: if (l == last(i)) then
                  if (j == 2) exit test
                  cycle outer
                else if (l + j == first(i) + 4) then
                  exit outer
                elseif (l == 4) then
                  exit
                end if test
                n = n + 10 * j + l
              enddo inner
              n = n - 1
            end do outer
            r(4, i) = n
            do while (abs(n) > 3)
              n = n / 2
            end do
            r(5, i) = n
            r(6, i) = 0
            select case (first(i))
            case default
              r(6, i) = 4
            case (:-2, 3)
              r(6, i) = 1
            case (0:1)
              block
                integer :: n
                n = 7
                if (last(i) < 0) cycle
                r(6, i) = n
              end block
            end select
          end do
        end subroutine
    """)
    first, last, step = np.array(
        [*itertools.product(range(-3, 5), range(-3, 5), [-3, -1, 1, 2])], "i4"
    ).T
    agrees(path, first=first, last=last, step=step, r=np.zeros((6, len(first)), "i4"))


@pytest.mark.parametrize("n", [0, 1, 700])
def test_reductions(write, agrees, rng, n):
    path = write("""
        subroutine k(x, total, facts, flags)
          integer, intent(in) :: x(:, :)
          real(8), intent(inout) :: total
          integer, intent(out) :: facts(9)
          logical(1), intent(out) :: flags(4)
          integer :: i, j, least, most, signs, bits
          logical :: any_, odd
          least = 99; most = -99; signs = 1; bits = 0; any_ = .false.; odd = .false.
          do concurrent (i = 1:size(x, 1), j = size(x, 2):1:-1, x(i, j) /= 0) reduce(+:total) &
              reduce(min:least) reduce(max:most) reduce(*:signs) reduce(ieor:bits) reduce(.or.:any_) reduce(.neqv.:odd)
            total = total + x(i, j) / 4.0
            least = min(least, x(i, j) + i)
            most = max(most, x(i, j) * j)
            signs = signs * sign(1, x(i, j))
            bits = ieor(bits, x(i, j))
            any_ = any_ .or. x(i, j) == 8
            odd = odd .neqv. x(i, j) > 0
          end do
          facts = [least, most, signs, bits, sum(x), maxval(x), count(x > 2), dot_product(x(:, 1), x(:, 2)), product(shape(x))]
          flags = [any_, odd, all(x > -9), minval(real(x)) > 1e30]
        end subroutine
    """)
    x = rng.integers(-9, 9, (n, 3), "i4")
    agrees(path, x=x, total=0.5, facts=np.zeros(9, "i4"), flags=np.zeros(4, bool))


def test_whole_arrays_and_sections(write, agrees, rng):
    path = write(
        """
        subroutine k(a, b, v, bounds)
          real, intent(inout) :: a(-1:, 0:), v(:)
          real, intent(out) :: b(size(a, 1), 2:size(a, 2) + 1)
          integer, intent(out) :: bounds(5)
          real :: row(3:size(a, 2) + 2)
          integer :: j
          b = merge(a, -a, a > 0) + w(2, 1)
          b(::2, 3:) = twice(a(::2, 1:)) * size(v)
          v(2:) = v(:size(v) - 1)
          v = v(size(v):1:-1) - v(1)
          row = a(0, :)
          do j = 0, ubound(a, 2)
            a(:, j) = a(:, j) + row(j + 3) * w(1, mod(j, 2) + 1)
          end do
          call swap(a(-1, :), b(2, :))
          v(1:3) = v(1:3) + weights
          bounds = [lbound(a, 1), ubound(b, dim=2), lbound(row, 1), ubound(a(2:1, :), 1), size(a(::-1, :))]
        end subroutine
        elemental real function twice(x)
          real, intent(in) :: x
          twice = 2 * x
        end function
        elemental subroutine swap(x, y)
          real, intent(inout) :: x, y
          real :: t
          t = x; x = y; y = t
        end subroutine
        """,
        head="real, parameter :: w(2, 2) = reshape([1, 2, 3, 4], [2, 2]), weights(3) = (/ 1., 2., 4. /) / 2",
    )
    a, v = rng.integers(-9, 9, (5, 4)).astype("f4"), rng.integers(-9, 9, 600).astype("f4")
    agrees(path, orders="CF", a=a, b=np.zeros_like(a), v=v, bounds=np.zeros(5, "i4"))


def test_statements_around_the_loops_keep_their_order(write, agrees):
    path = write("""
        subroutine k(x, limit, rounds, log)
          integer, intent(inout) :: x(0:)
          integer, value :: limit
          integer, intent(out) :: rounds
          integer, intent(inout) :: log(20)
          integer :: i, most, n, t
          rounds = 0
          t = 3
          do
            most = 0
            do concurrent (i = 0:ubound(x, 1)) reduce(max:most) local_init(t)
              t = t + i
              x(i) = x(i) / 2 + mod(t, 2)
              most = max(most, x(i))
            end do
            rounds = rounds + 1
            log(rounds) = most
            if (most < limit) exit
            limit = limit + 1
            n = mod(most, 5) + rounds
            block
              integer :: part(n)
              part = x(:n - 1)
              x(1:n) = part
            end block
          end do
          if (x(0) > 0) return
          log = -1
        end subroutine
    """)
    agrees(path, x=np.arange(3000, 0, -7, "i4"), limit=2, rounds=0, log=np.zeros(20, "i4"))


def test_procedures_and_modules(write, agrees):
    path = write("""
        module kinds
          use, intrinsic :: iso_fortran_env, only: long => int64, real64
          private
          public :: dp, long, clamp
          integer, parameter :: dp = real64, abs = 3
        contains
          pure function clamp(x, high) result(y)
            real(dp), intent(in) :: x, high
            real(dp) :: y
            y = high
            if (x > high) return
            y = x + abs
          end function
        end module kinds
        module m
          use kinds, limited => clamp
          implicit none
        contains
          pure subroutine k(x, y, n)
            real(kind=dp), dimension(:, :), intent(in) :: x
            real*8, intent(out) :: y(3, size(x, 2))
            integer(long), intent(out) :: n(size(x, 2))
            real(dp) :: own(3)
            integer(long) :: j
            do concurrent (j = 1:size(x, 2)) local(own)
              own = cross(x(:, j), [1._dp, 2._dp, 3._dp])
              call lower(own(2:), n(j))
              y(:, j) = own + limited(high=2.0_dp, x=abs(x(1, j)))
              n(j) = n(j) * 2_long**40 + j
            end do
          contains
            pure subroutine lower(part, changed)
              real(dp), intent(inout) :: part(0:)
              integer(long), intent(out) :: changed
              integer :: i
              changed = count(part > 0)
              do concurrent (i = 0:1, part(i) > 0)
                part(i) = part(i) - size(x)
              end do
            end subroutine
          end subroutine k
          pure function cross(a, b)
            real(dp), intent(in) :: a(3), b(3)
            real(dp) :: cross(3)
            cross = [a(2) * b(3) - a(3) * b(2), a(3) * b(1) - a(1) * b(3), a(1) * b(2) - a(2) * b(1)]
          end function
        end module m
    """)
    x = np.arange(-9.0, 9).reshape(3, 6) % 5 - 2
    agrees(path, orders="CF", x=x, y=np.zeros((3, 6)), n=np.zeros(6, "i8"))


def test_loops_that_span_the_integers(write, agrees):
    path = write("""
        elemental subroutine k(first, last, step, trips, fixed, sign)
          integer, intent(in) :: first, last, step
          integer, intent(out) :: trips, fixed, sign
          integer :: i
          trips = 0; fixed = 0
          do i = first, last, step
            trips = trips + 1
          end do
          do i = first, last, 500000000
            fixed = fixed + 1
          end do
          sign = merge(1, 0, (last - 1) + trips / 9 > 0)
        end subroutine
    """)
    most = 2**31 - 1
    first, last, step = np.array(
        [(1, 2e9, 1e9), (-15e8, 15e8, 5e8), (most - 3, most, 2), (2e9, -2e9, -7e8)], "i4"
    ).T
    agrees(path, first=first, last=last, step=step, trips=first, fixed=first, sign=first)


def test_columns_and_reshaped_arguments_within_an_iteration(write, agrees, rng):
    path = write("""
        subroutine k(a, p, r)
          integer, intent(inout) :: a(:, :)
          integer, intent(in) :: p
          integer, intent(out) :: r(3)
          integer :: j
          do concurrent (j = 2:size(a, 2))
            a(:, j) = a(:, j) - a(1, j) * a(:, 1)
            a(:size(a, 1) - 1, j) = a(2:, j) * 2
          end do
          do concurrent (j = 1:2)
            r(j) = pick(a, p, j)
          end do
          r(3) = sum_then_clear(a * 2, a(:, 1))
        end subroutine
        pure integer function pick(x, p, j)
          integer, intent(in) :: p, j, x(p, 5)
          pick = x(j, 4)
        end function
        integer function sum_then_clear(x, y)
          integer :: x(6), y(:)
          y = 0
          sum_then_clear = sum(x(1:6))
        end function
    """)
    agrees(path, orders="CF", a=rng.integers(-9, 9, (4, 6), "i4"), p=2, r=np.zeros(3, "i4"))


def test_any_name_is_legal(write, agrees):
    path = write("""
        SUBROUTINE K(main, float, gl_Position, a__b_, If, end, frame)
          Integer, Intent(In) :: main(:), float
          integer :: gl_Position(:), a__b_(2), If(2), end(2), frame(2)
          integer :: do, real, while, then, leaving, else
          do concurrent (do = 1:2)
            real = main(do); while = real + 1; then = 2; leaving = 3; else = 4
            if (while.gt.1.and.2.eq.then) then = else
            If(do) = while
            end(do) = then + leaving  ! A comment, with 'a quote & an ampersand &
            gl_Position(do) = fl&
              ! Between the lines.

              &oat + &
              real
            a__b_(do) = 1; frame(do) = 2;;
          EndDo
        EndSubroutine
    """)
    outputs = {name: np.zeros(2, "i4") for name in ["gl_position", "a__b_", "if", "end", "frame"]}
    agrees(path, main=np.array([5, -5], "i4"), float=9, **outputs)


def test_seven_dimensions(write, agrees, rng):
    path = write("""
        subroutine k(x, y)
          integer, intent(in) :: x(0:, :, :, -3:, :, :, 2:)
          integer, intent(out) :: y(2, 3, 1, 2, 2, 3, 2)
          y = x(1:0:-1, :, :, :, :, :, :) + x(0, 2, 1, -2, 1, 3, 3)
        end subroutine
    """)
    x = rng.integers(0, 999, (2, 3, 1, 2, 2, 3, 2), "i4")
    agrees(path, orders="CF", x=x, y=np.zeros_like(x))


def test_an_elemental_kernel(write, agrees, rng):
    path = write("""
        elemental subroutine k(x, limit, y, above)
          real, intent(in) :: x, limit
          real, intent(inout) :: y
          logical(1), intent(out) :: above
          above = x > limit
          if (.not. above) return
          y = y - x
        end subroutine
    """)
    x = rng.integers(-9, 9, (7, 5, 3)).astype("f4")
    agrees(path, orders="CF", x=x, limit=2.0, y=x * 3, above=np.zeros(x.shape, bool))
