! Lets an ordinary compiler check a cooperative kernel; see docs/kernels.md. Sporkle has this module
! built in, and does not read this file. Here a kernel runs as the first thread of a lone workgroup.
module sporkle_kernel
  implicit none (type, external)
  private
  public :: thread_index, group_index, global_index, group_size, group_count, barrier, atomic_add

  interface atomic_add
    module procedure add_integer, add_real
  end interface atomic_add

contains

  !> In its workgroup, from 1, along the dimension `dim` or the first.
  pure integer function thread_index(dim)
    integer, optional, intent(in) :: dim
    thread_index = 1
    if (present(dim)) then
      if (dim < 1 .or. dim > 3) error stop "a dimension is 1, 2 or 3"
    end if
  end function thread_index

  pure integer function group_index(dim)
    integer, optional, intent(in) :: dim
    group_index = thread_index(dim)
  end function group_index

  !> (group_index(dim) - 1)*group_size(dim) + thread_index(dim).
  pure integer function global_index(dim)
    integer, optional, intent(in) :: dim
    global_index = thread_index(dim)
  end function global_index

  pure integer function group_size(dim)
    integer, optional, intent(in) :: dim
    group_size = thread_index(dim)
  end function group_size

  pure integer function group_count(dim)
    integer, optional, intent(in) :: dim
    group_count = thread_index(dim)
  end function group_count

  !> Waits for every thread of the workgroup, and then sees what they wrote.
  pure subroutine barrier()
  end subroutine barrier

  pure subroutine add_integer(atom, value)
    integer, intent(inout) :: atom
    integer, intent(in) :: value
    atom = atom + value
  end subroutine add_integer

  pure subroutine add_real(atom, value)
    real, intent(inout) :: atom
    real, intent(in) :: value
    atom = atom + value
  end subroutine add_real
end module sporkle_kernel
