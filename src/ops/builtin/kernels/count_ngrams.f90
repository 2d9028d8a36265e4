! Counts the n-grams of each row that are in a trie.
module counting_ngrams
  use sporkle_kernel, only: atomic_add
  implicit none (type, external)
  private
  public :: count_ngrams
contains
  !> An edge is its parent node, the two words of its token, its child node, and the column of y that counts that
  !> node's n-gram, or -1. The edges are sorted by their first three words, and the root is the node 0.
  subroutine count_ngrams(x, trie, y, length, rows, edges, columns, shortest, longest, distances)
    integer, value :: length, rows, edges, columns, shortest, longest, distances
    integer, intent(in) :: x(2, length, rows), trie(5, edges)
    integer, intent(inout) :: y(0:columns - 1, rows)
    integer :: start, distance, row, n, item, node, low, high, first, last, middle
    logical :: is_before

    do concurrent (start=1:length, distance=1:distances, row=1:rows)
      node = 0
      item = start
      do n = 1, longest
        low = x(1, item, row)
        high = x(2, item, row)
        first = 1
        last = edges
        do while (first < last)
          middle = first + (last - first)/2
          is_before = merge(trie(3, middle) < high, trie(2, middle) < low, trie(2, middle) == low)
          is_before = merge(is_before, trie(1, middle) < node, trie(1, middle) == node)
          first = merge(middle + 1, first, is_before)
          last = merge(last, middle, is_before)
        end do
        if (trie(1, first) /= node .or. trie(2, first) /= low .or. trie(3, first) /= high) exit
        node = trie(4, first)
        ! A single token is the same at every distance.
        if (n >= shortest .and. trie(5, first) >= 0 .and. (n > 1 .or. distance == 1)) then
          call atomic_add(y(trie(5, first), row), 1)
        end if
        if (distance > length - item) exit
        item = item + distance
      end do
    end do
  end subroutine count_ngrams
end module counting_ngrams
