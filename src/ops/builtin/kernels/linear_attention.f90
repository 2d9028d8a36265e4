! One token of linear attention. The columns of a head's state do not depend on one another, so an
! iteration takes a run of them through the decay, the update and the queries.
module linear_attending
  use device, only: lanes
  implicit none (type, external)
  private
  public :: linear_attention
contains
  !> `gates` has each row's decay, and then beta. If it `corrects`, the state takes in only what it
  !> does not yet recall for the key. `states` keeps those of the first `shown` tokens.
  subroutine linear_attention(q, k, v, gates, state, y, states, rows, columns, query_heads, key_heads, heads, length, &
                              shown, batch, corrects, scale, t)
    integer, value :: rows, columns, query_heads, key_heads, heads, length, shown, batch, corrects
    real, value :: scale
    integer, value :: t
    real, intent(in) :: q(rows, 0:query_heads - 1, 0:length - 1, batch), k(rows, 0:key_heads - 1, 0:length - 1, batch)
    real, intent(in) :: v(0:columns - 1, 0:heads - 1, 0:length - 1, batch)
    real, intent(in) :: gates(rows + 1, 0:heads - 1, 0:length - 1, batch)
    real, intent(inout) :: state(0:columns - 1, rows, 0:heads - 1, batch)
    real, intent(inout) :: y(0:columns - 1, 0:max(query_heads, heads) - 1, 0:length - 1, batch)
    real, intent(inout) :: states(0:columns - 1, rows, 0:heads - 1, 0:shown - 1, batch)
    real :: news(0:lanes - 1), total(0:lanes - 1), factor, decay
    integer :: run, h, b, first, last, key, readers, reader, row, l

    do concurrent (run=0:(columns - 1)/lanes, h=0:heads - 1, b=1:batch) local(news, total)
      first = run*lanes
      last = merge(0, min(lanes, columns - first) - 1, lanes == 1)
      key = h/(heads/key_heads)
      total = 0
      do row = 1, corrects*rows
        factor = gates(row, h, t, b)*k(row, key, t, b)
        do l = 0, last
          total(l) = total(l) + factor*state(first + l, row, h, b)
        end do
      end do
      do l = 0, last
        news(l) = gates(rows + 1, h, t, b)*(v(first + l, h, t, b) - total(l))
      end do
      do row = 1, rows
        decay = gates(row, h, t, b)
        factor = k(row, key, t, b)
        do l = 0, last
          state(first + l, row, h, b) = decay*state(first + l, row, h, b) + factor*news(l)
        end do
        if (t >= shown) cycle
        do l = 0, last
          states(first + l, row, h, t, b) = state(first + l, row, h, b)
        end do
      end do

      readers = max(query_heads/heads, 1)
      do reader = h*readers, (h + 1)*readers - 1
        total = 0
        do row = 1, rows
          factor = q(row, reader/max(heads/query_heads, 1), t, b)
          do l = 0, last
            total(l) = total(l) + factor*state(first + l, row, h, b)
          end do
        end do
        do l = 0, last
          y(first + l, reader, t, b) = scale*total(l)
        end do
      end do
    end do
  end subroutine linear_attention
end module linear_attending
