! Multiplies a few rows by weights that are quantised in blocks, and reads each code where it lies.
!
! A panel is `width` neighbouring columns, whose words of codes lie side by side. A piece is some words
! of one block. An iteration sums one split of the pieces, and a reduction then adds the splits.
module panel_products
  use device, only: lanes
  implicit none (type, external)
  private
  public :: panel_product
contains
  !> There are as many zeros as scales, or one. Codes fill a word from its low bits upwards.
  subroutine panel_product(x, words, scales, zeros, y, bits, width, piece_words, block_pieces, blocks, panels, &
                           zero_count, split_pieces, splits, rows)
    integer, value :: bits, width, piece_words, block_pieces, blocks, panels, zero_count, split_pieces, splits, rows
    real, intent(in) :: x(0:32/bits - 1, 0:piece_words - 1, 0:block_pieces*blocks - 1, rows)
    integer, intent(in) :: words(0:width - 1, 0:piece_words - 1, 0:block_pieces*blocks - 1, 0:panels - 1)
    real, intent(in) :: scales(0:width*blocks*panels - 1), zeros(0:zero_count - 1)
    real, intent(out) :: y(0:width - 1, 0:panels - 1, 0:splits - 1, rows)
    real :: total(0:lanes - 1), part(0:lanes - 1), zero(0:lanes - 1), factors(0:7), terms
    integer :: run, split, panel, row, first, last, piece, at, word, w, j, l

    do concurrent (run=0:(width - 1)/lanes, split=0:splits - 1, panel=0:panels - 1, row=1:rows) &
      local(total, part, zero, factors)
      first = run*lanes
      last = merge(0, min(lanes, width - first) - 1, lanes == 1)
      total = 0
      zero = zeros(0)
      do piece = split*split_pieces, min((split + 1)*split_pieces, block_pieces*blocks) - 1
        at = (panel*blocks + piece/block_pieces)*width + first
        if (zero_count > 1) zero(:last) = zeros(at:at + last)
        part = 0
        ! The usual sizes of code have loops of their own, whose shifts are constants.
        do w = 0, piece_words - 1
          if (bits == 4) then
            factors = x(0:7, w, piece, row)
            do l = 0, last
              word = words(first + l, w, piece, panel)
              terms = 0
              do j = 0, 7
                terms = terms + factors(j)*(real(ibits(word, 4*j, 4)) - zero(l))
              end do
              part(l) = part(l) + terms
            end do
          else if (bits == 8) then
            factors(0:3) = x(0:3, w, piece, row)
            do l = 0, last
              word = words(first + l, w, piece, panel)
              terms = 0
              do j = 0, 3
                terms = terms + factors(j)*(real(ibits(word, 8*j, 8)) - zero(l))
              end do
              part(l) = part(l) + terms
            end do
          else
            do j = 0, 32/bits - 1
              do l = 0, last
                word = words(first + l, w, piece, panel)
                part(l) = part(l) + x(j, w, piece, row)*(real(ibits(word, bits*j, bits)) - zero(l))
              end do
            end do
          end if
        end do
        do l = 0, last
          total(l) = total(l) + scales(at + l)*part(l)
        end do
      end do
      do l = 0, last
        y(first + l, panel, split, row) = total(l)
      end do
    end do
  end subroutine panel_product
end module panel_products
