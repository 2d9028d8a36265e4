! One time step of an RNN, a GRU or an LSTM, which have 1, 3 and 4 gates. An iteration computes a
! run of one sequence's hidden units.
!
! The hidden state alternates between the slots 0 and 1 of `state`, and ends in slot 0. Slot 2 is an
! LSTM's cell. A GRU that resets before its product takes two passes for a step, and the first of
! them leaves the reset state in slot 2.
module recurrence
  use device, only: lanes
  use functions, only: clip, elu, hard_sigmoid, leaky, relu, round_to_even, sigmoid, softplus, threshold
  implicit none (type, external)
  private
  public :: recur

  integer, parameter :: gru = 3, lstm = 4
  integer, parameter :: update = 0, reset = 1, proposal = 2  ! A GRU's gates.
  integer, parameter :: input = 0, output = 1, forget = 2, candidate = 3  ! An LSTM's.
  integer, parameter :: block_terms = 128
contains
  !> Applies the function of that number in recurrent.cpp's list.
  pure subroutine activate(x, last, which, alpha, beta)
    real, intent(inout) :: x(0:lanes - 1)
    integer, intent(in) :: last
    real, intent(in) :: which, alpha, beta
    select case (int(which))
    case (0)
      x(:last) = sigmoid(x(:last))
    case (1, 6)
      x(:last) = merge(1.0, alpha, which == 1)*tanh(merge(1.0, beta, which == 1)*x(:last))
    case (2)
      x(:last) = relu(x(:last))
    case (3)
      x(:last) = alpha*x(:last) + beta
    case (4)
      x(:last) = leaky(x(:last), alpha)
    case (5)
      x(:last) = threshold(x(:last), alpha)
    case (7)
      x(:last) = hard_sigmoid(x(:last), alpha, beta)
    case (8)
      x(:last) = elu(x(:last), alpha)
    case (9)
      x(:last) = x(:last)/(1 + abs(x(:last)))
    case default
      x(:last) = softplus(x(:last))
    end select
  end subroutine activate

  !> `weights` are padded with zeros to whole runs. If it `quantises`, they meet the state as
  !> DynamicQuantizeLinear rounds it. If it `couples`, an LSTM forgets as much as it takes in.
  subroutine recur(projected, weights, extras, activations, lengths, state, y, hidden, padded, gates, batch, &
                   directions, steps, is_reversed, couples, resets_first, quantises, bound, pass)
    integer, value :: hidden, padded, gates, batch, directions, steps, is_reversed, couples, resets_first, quantises
    real, value :: bound
    integer, value :: pass
    real, intent(in) :: projected(0:hidden - 1, 0:gates - 1, directions, batch, 0:steps - 1)
    real, intent(in) :: weights(0:padded - 1, 0:hidden - 1, 0:gates - 1, directions)
    real, intent(in) :: extras(0:hidden - 1, 0:gates - 1, directions), activations(3, max(1, gates - 1), directions)
    integer, intent(in) :: lengths(batch)
    real, intent(inout) :: state(0:hidden - 1, batch, directions, 0:2)
    real, intent(inout) :: y(0:hidden - 1, batch, directions, 0:steps - 1)
    real :: total(0:lanes - 1), part(0:lanes - 1), cell(0:lanes - 1), values(0:lanes - 1, 0:3)
    real :: h, least, most, grain, zero
    integer :: run, b, d, first, last, step, now, t, turn, gate, source, which, start, k, l
    logical :: only_resets

    do concurrent (run=0:(hidden - 1)/lanes, b=1:batch, d=1:directions) local(total, part, cell, values)
      first = run*lanes
      last = merge(0, min(lanes, hidden - first) - 1, lanes == 1)
      step = shiftr(pass, resets_first)
      now = iand(steps - step, 1)
      only_resets = resets_first /= 0 .and. iand(pass, 1) == 0
      if (step >= lengths(b)) then
        do l = 0, last
          y(first + l, b, d, step) = 0
          state(first + l, b, d, 1 - now) = merge(state(first + l, b, d, now), 0.0, lengths(b) > 0)
          if (lengths(b) == 0) state(first + l, b, d, 2) = 0
        end do
        cycle
      end if
      t = merge(lengths(b) - 1 - step, step, d == 2 .or. is_reversed /= 0)

      least = 0
      most = 0
      do k = 0, quantises*hidden - 1
        least = min(least, state(k, b, d, now))
        most = max(most, state(k, b, d, now))
      end do
      grain = merge((most - least)/255, 1.0, most > least)
      zero = round_to_even(-least/grain)
      do l = 0, last
        cell(l) = 0
        if (gates == lstm) cell(l) = state(first + l, b, d, 2)
      end do

      do turn = 0, gates - 1
        gate = merge(iand(turn + forget, 3), turn, gates == lstm)  ! The output gate sees the new cell.
        if (resets_first /= 0 .and. (only_resets .neqv. gate == reset)) cycle
        source = merge(2, now, resets_first /= 0 .and. gate == proposal)
        total = 0
        do start = 0, hidden - 1, block_terms
          part = 0
          do k = start, min(start + block_terms, hidden) - 1
            h = state(k, b, d, source)
            if (quantises /= 0) h = (min(round_to_even(h/grain) + zero, 255.0) - zero)*grain
            do l = 0, lanes - 1
              part(l) = part(l) + h*weights(first + l, k, gate, d)
            end do
          end do
          total = total + part
        end do

        if (gates == lstm .and. gate == output) then
          if (couples /= 0) values(:last, forget) = 1 - values(:last, input)
          cell(:last) = values(:last, forget)*cell(:last) + values(:last, input)*values(:last, candidate)
        end if
        if (gates == lstm) then
          do l = 0, last
            total(l) = total(l) + extras(first + l, gate, d)*cell(l)
          end do
        else if (gate == proposal .and. resets_first == 0) then
          do l = 0, last
            total(l) = values(l, reset)*(total(l) + extras(first + l, gate, d))
          end do
        end if
        do l = 0, last
          total(l) = clip(total(l) + projected(first + l, gate, d, b, t), -bound, bound)
        end do
        which = merge(2, 1, gates > 1 .and. gate == gates - 1)
        call activate(total, last, activations(1, which, d), activations(2, which, d), activations(3, which, d))
        values(:last, gate) = total(:last)
      end do

      if (only_resets) then
        do l = 0, last
          state(first + l, b, d, 2) = values(l, reset)*state(first + l, b, d, now)
        end do
        cycle
      else if (gates == lstm) then
        do l = 0, last
          state(first + l, b, d, 2) = cell(l)
        end do
        call activate(cell, last, activations(1, 3, d), activations(2, 3, d), activations(3, 3, d))
        total(:last) = total(:last)*cell(:last)
      else if (gates == gru) then
        do l = 0, last
          total(l) = (1 - values(l, update))*total(l) + values(l, update)*state(first + l, b, d, now)
        end do
      end if
      do l = 0, last
        state(first + l, b, d, 1 - now) = total(l)
        y(first + l, b, d, t) = total(l)
      end do
    end do
  end subroutine recur
end module recurrence
