! Sporkle for Fortran 2018, over its C API; see docs/fortran.md. It is one file, since users
! compile it.
!
! Arrays are real32 and in Fortran's own order: x(W, H, C, N) and weights(S, R, C/groups, K). So are
! options: stride = [along W, along H]. A failure sets `stat` and `errmsg`, or without `stat` stops
! the program. Objects are handles: an assignment refers to the same one, and only `free` ends it.
module sporkle
  use, intrinsic :: iso_c_binding
  implicit none (type, external)
  private
  public :: sporkle_device, sporkle_tensor, sporkle_conv2d, sporkle_stream, sporkle_gemm

  !> The values of `stat`, other than 0.
  integer, parameter, public :: sporkle_error_input = 1, sporkle_error_device = 2, &
                                sporkle_error_memory = 3, sporkle_error_internal = 4

  type :: sporkle_device
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: open => device_open
    procedure :: id => device_id
    procedure :: name => device_name
    procedure :: synchronize => device_synchronize
    procedure :: free => device_free
  end type sporkle_device

  type :: sporkle_tensor
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: create => tensor_create
    procedure :: write => tensor_write
    procedure :: read => tensor_read
    procedure :: free => tensor_free
  end type sporkle_tensor

  type :: sporkle_conv2d
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: create => conv_create
    procedure :: output_shape => conv_output_shape
    procedure, private :: conv_run, conv_run_tensors
    generic :: run => conv_run, conv_run_tensors
    procedure :: tune => conv_tune
    procedure :: free => conv_free
  end type sporkle_conv2d

  type :: sporkle_stream
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: create => stream_create
    procedure :: has_room => stream_has_room
    procedure :: push => stream_push
    procedure :: pop => stream_pop
    procedure :: free => stream_free
  end type sporkle_stream

  ! sporkle.h's structs.

  type, bind(c) :: c_array
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: dtype = 0, rank = 0
    type(c_ptr) :: shape = c_null_ptr, strides = c_null_ptr
  end type c_array

  type, bind(c) :: c_conv_options
    integer(c_size_t) :: size = 0
    integer(c_int64_t) :: stride(2) = 1, padding(4) = 0, same_padding = 0, dilation(2) = 1, groups = 1
    type(c_ptr) :: activation = c_null_ptr, layout = c_null_ptr
    type(c_ptr) :: precision = c_null_ptr, algorithm = c_null_ptr
  end type c_conv_options

  type, bind(c) :: c_gemm_options
    integer(c_size_t) :: size = 0
    integer(c_int64_t) :: transpose_a = 0, transpose_b = 0
    type(c_ptr) :: activation = c_null_ptr, precision = c_null_ptr, algorithm = c_null_ptr
  end type c_gemm_options

  !> A c_array and the extents that it points to. `address` is null for an absent array.
  type :: argument
    type(c_ptr) :: address = c_null_ptr
    type(c_array) :: array
    integer(c_int64_t) :: extents(15) = 0
  end type argument

  !> A C string. `address` is null for an absent one.
  type :: text
    type(c_ptr) :: address = c_null_ptr
    character(:, c_char), allocatable :: letters
  end type text

  ! The C functions take only a few forms.
  abstract interface
    subroutine frees(handle) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: handle
    end subroutine frees
    integer(c_int) function takes_1(a) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: a
    end function takes_1
    integer(c_int) function takes_2(a, b) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: a, b
    end function takes_2
    integer(c_int) function takes_3(a, b, c) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: a, b, c
    end function takes_3
    integer(c_int) function takes_4(a, b, c, d) bind(c)
      import
      implicit none (type, external)
      type(c_ptr), value :: a, b, c, d
    end function takes_4
  end interface

  procedure(frees), bind(c, name="sporkle_device_free") :: c_device_free
  procedure(frees), bind(c, name="sporkle_tensor_free") :: c_tensor_free
  procedure(frees), bind(c, name="sporkle_conv2d_free") :: c_conv_free
  procedure(frees), bind(c, name="sporkle_stream_free") :: c_stream_free
  procedure(takes_1), bind(c, name="sporkle_device_synchronize") :: c_device_synchronize
  procedure(takes_2), bind(c, name="sporkle_tensor_write") :: c_tensor_write
  procedure(takes_2), bind(c, name="sporkle_tensor_read") :: c_tensor_read
  procedure(takes_2), bind(c, name="sporkle_stream_has_room") :: c_stream_has_room
  procedure(takes_2), bind(c, name="sporkle_stream_push") :: c_stream_push
  procedure(takes_2), bind(c, name="sporkle_stream_pop") :: c_stream_pop
  procedure(takes_3), bind(c, name="sporkle_device_describe") :: c_device_describe
  procedure(takes_3), bind(c, name="sporkle_conv2d_output_shape") :: c_conv_output_shape
  procedure(takes_4), bind(c, name="sporkle_conv2d_run") :: c_conv_run
  procedure(takes_4), bind(c, name="sporkle_conv2d_run_tensors") :: c_conv_run_tensors

  interface
    integer(c_int) function c_device_open(name, device) bind(c, name="sporkle_device_open")
      import
      implicit none (type, external)
      type(c_ptr), value :: name
      type(c_ptr), intent(out) :: device
    end function c_device_open
    integer(c_int) function c_tensor_create(device, values, tensor) bind(c, name="sporkle_tensor_create")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, values
      type(c_ptr), intent(out) :: tensor
    end function c_tensor_create
    integer(c_int) function c_conv_create(device, weights, bias, options, conv) &
        bind(c, name="sporkle_conv2d_create")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, weights, bias
      type(c_conv_options), intent(in) :: options
      type(c_ptr), intent(out) :: conv
    end function c_conv_create
    integer(c_int) function c_conv_tune(conv, input, seconds) bind(c, name="sporkle_conv2d_tune")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv, input
      real(c_double), value :: seconds
    end function c_conv_tune
    integer(c_int) function c_gemm(device, a, b, bias, options, output) bind(c, name="sporkle_gemm")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, a, b, bias, output
      type(c_gemm_options), intent(in) :: options
    end function c_gemm
    integer(c_int) function c_stream_create(conv, devices, count, depth, stream) &
        bind(c, name="sporkle_stream_create")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv
      integer(c_int32_t), value :: count, depth
      type(c_ptr), intent(in) :: devices(count)
      type(c_ptr), intent(out) :: stream
    end function c_stream_create
    type(c_ptr) function c_last_error() bind(c, name="sporkle_last_error")
      import
      implicit none (type, external)
    end function c_last_error
    integer(c_size_t) function c_length(string) bind(c, name="strlen")
      import
      implicit none (type, external)
      type(c_ptr), value :: string
    end function c_length
  end interface

contains

  ! From Fortran's arguments to C's, and back.

  subroutine describe(described, extents)
    type(argument), target, intent(out) :: described
    integer(c_int64_t), intent(in) :: extents(:)
    described%extents(:size(extents)) = extents(size(extents):1:-1)
    described%array%rank = size(extents)
    described%array%shape = c_loc(described%extents)
    described%address = c_loc(described%array)
  end subroutine describe

  !> Every caller's `values` is contiguous and a target, so the address lasts until it returns.
  subroutine lend(lent, values)
    type(argument), target, intent(out) :: lent
    real(c_float), target, optional, intent(in) :: values(..)
    if (.not. present(values)) return
    call describe(lent, shape(values, c_int64_t))
    if (size(values, kind=c_int64_t) > 0) lent%array%data = c_loc(values)
  end subroutine lend

  subroutine terminate(terminated, string)
    type(text), target, intent(out) :: terminated
    character(*), optional, intent(in) :: string
    if (.not. present(string)) return
    terminated%letters = trim(string)//c_null_char
    terminated%address = c_loc(terminated%letters)
  end subroutine terminate

  !> Not a function, since gfortran shares the length of a function's string between threads.
  subroutine from_c(address, string)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: string
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [c_length(address)])
    allocate (character(size(letters)) :: string)
    string = transfer(letters, string)
  end subroutine from_c

  !> An option's values as a list, or `default` if it is absent.
  function listed(option, default) result(values)
    integer, optional, intent(in) :: option(..)
    integer, intent(in) :: default
    integer, allocatable :: values(:)
    values = [default]
    if (.not. present(option)) return
    select rank (option)
    rank (0)
      values = [option]
    rank (1)
      values = option
    rank default
      values = [integer ::]
    end select
  end function listed

  subroutine fail(status, message, stat, errmsg)
    integer, intent(in) :: status
    character(*), intent(in) :: message
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    character(:), allocatable :: farewell
    farewell = "sporkle: "//message
    if (.not. present(stat)) error stop farewell
    stat = status
    if (present(errmsg)) errmsg = message
  end subroutine fail

  subroutine finish(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    character(:), allocatable :: message
    if (present(stat)) stat = 0
    if (status == 0) return
    call from_c(c_last_error(), message)
    if (index(message, "shape [") + index(message, "got [") + index(message, "weights [") > 0) then
      message = message//" (shapes are in C's order, the reverse of Fortran's)"
    end if
    call fail(status, message, stat, errmsg)
  end subroutine finish

  ! Devices

  !> "auto", which is the default, "cpu", "vulkan[:N]" or "opengl[:N]".
  subroutine device_open(self, name, stat, errmsg)
    class(sporkle_device), intent(inout) :: self
    character(*), optional, intent(in) :: name
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(text), target :: c_name
    call terminate(c_name, "auto")
    if (present(name)) call terminate(c_name, name)
    call finish(c_device_open(c_name%address, self%handle), stat, errmsg)
  end subroutine device_open

  function device_name(self) result(name)
    class(sporkle_device), intent(in) :: self
    character(:), allocatable :: name
    type(c_ptr), target :: c_name
    call finish(c_device_describe(self%handle, c_null_ptr, c_loc(c_name)))
    call from_c(c_name, name)
  end function device_name

  !> Such as "vulkan:1".
  function device_id(self) result(id)
    class(sporkle_device), intent(in) :: self
    character(:), allocatable :: id
    type(c_ptr), target :: c_id
    call finish(c_device_describe(self%handle, c_loc(c_id), c_null_ptr))
    call from_c(c_id, id)
  end function device_id

  subroutine device_synchronize(self, stat, errmsg)
    class(sporkle_device), intent(in) :: self
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    call finish(c_device_synchronize(self%handle), stat, errmsg)
  end subroutine device_synchronize

  subroutine device_free(self)
    class(sporkle_device), intent(inout) :: self
    call c_device_free(self%handle)
    self%handle = c_null_ptr
  end subroutine device_free

  ! Tensors

  !> Its elements are undefined until they are written.
  subroutine tensor_create(self, device, extents, stat, errmsg)
    class(sporkle_tensor), intent(inout) :: self
    type(sporkle_device), intent(in) :: device
    integer, intent(in) :: extents(:)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: form
    if (size(extents) > size(form%extents)) then
      call fail(sporkle_error_input, "a tensor has at most 15 extents", stat, errmsg)
      return
    end if
    call describe(form, int(extents, c_int64_t))
    call finish(c_tensor_create(device%handle, form%address, self%handle), stat, errmsg)
  end subroutine tensor_create

  subroutine tensor_write(self, values, stat, errmsg)
    class(sporkle_tensor), intent(inout) :: self
    real(c_float), contiguous, target, intent(in) :: values(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_values
    call lend(c_values, values)
    call finish(c_tensor_write(self%handle, c_values%address), stat, errmsg)
  end subroutine tensor_write

  subroutine tensor_read(self, values, stat, errmsg)
    class(sporkle_tensor), intent(in) :: self
    real(c_float), contiguous, target, intent(inout) :: values(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_values
    call lend(c_values, values)
    call finish(c_tensor_read(self%handle, c_values%address), stat, errmsg)
  end subroutine tensor_read

  subroutine tensor_free(self)
    class(sporkle_tensor), intent(inout) :: self
    call c_tensor_free(self%handle)
    self%handle = c_null_ptr
  end subroutine tensor_free

  ! Convolutions

  !> `stride`, `dilation` and `padding` are a number or [along W, along H]. `padding` may also be
  !> [left, top, right, bottom].
  subroutine conv_create(self, device, weights, bias, stride, padding, same_padding, dilation, groups, &
                         activation, layout, precision, stat, errmsg)
    class(sporkle_conv2d), intent(inout) :: self
    type(sporkle_device), intent(in) :: device
    real(c_float), contiguous, target, intent(in) :: weights(:, :, :, :)
    real(c_float), contiguous, target, optional, intent(in) :: bias(:)
    integer, optional, intent(in) :: stride(..), padding(..), dilation(..), groups
    logical, optional, intent(in) :: same_padding
    character(*), optional, intent(in) :: activation, layout, precision
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_weights, c_bias
    type(text), target :: names(3)
    type(c_conv_options) :: options
    integer, allocatable :: strides(:), pads(:), dilations(:)

    allocate (strides, source=listed(stride, 1))
    allocate (pads, source=listed(padding, 0))
    allocate (dilations, source=listed(dilation, 1))
    if (all(size(strides) /= [1, 2]) .or. all(size(dilations) /= [1, 2]) .or. all(size(pads) /= [1, 2, 4])) then
      call fail(sporkle_error_input, "stride and dilation take 1 or 2 numbers, and padding 1, 2 or 4", stat, errmsg)
      return
    end if
    options%size = c_sizeof(options)
    options%stride = strides([size(strides), 1])
    options%dilation = dilations([size(dilations), 1])
    options%padding = pads(mod([1, 0, 3, 2], size(pads)) + 1)
    if (present(same_padding)) options%same_padding = merge(1, 0, same_padding)
    if (present(groups)) options%groups = groups
    call terminate(names(1), activation)
    call terminate(names(2), layout)
    call terminate(names(3), precision)
    options%activation = names(1)%address
    options%layout = names(2)%address
    options%precision = names(3)%address
    call lend(c_weights, weights)
    if (present(bias)) call lend(c_bias, bias)
    call finish(c_conv_create(device%handle, c_weights%address, c_bias%address, options, self%handle), stat, errmsg)
  end subroutine conv_create

  !> For shape(x). All zero after a failure.
  function conv_output_shape(self, input_shape, stat, errmsg) result(extents)
    class(sporkle_conv2d), intent(in) :: self
    integer, intent(in) :: input_shape(:)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer :: extents(size(input_shape))
    integer(c_int64_t), target :: c_extents(size(input_shape) + 1)
    type(argument), target :: form
    c_extents = 0
    call describe(form, int(input_shape(:min(size(input_shape), size(form%extents))), c_int64_t))
    call finish(c_conv_output_shape(self%handle, form%address, c_loc(c_extents)), stat, errmsg)
    extents = int(c_extents(size(extents):1:-1))
  end function conv_output_shape

  !> On a batch, or on one image without the last axis.
  subroutine conv_run(self, x, y, residual, stat, errmsg)
    class(sporkle_conv2d), intent(in) :: self
    real(c_float), contiguous, target, intent(in) :: x(..)
    real(c_float), contiguous, target, intent(inout) :: y(..)
    real(c_float), contiguous, target, optional, intent(in) :: residual(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_x, c_y, c_residual
    call lend(c_x, x)
    call lend(c_y, y)
    if (present(residual)) call lend(c_residual, residual)
    call finish(c_conv_run(self%handle, c_x%address, c_residual%address, c_y%address), stat, errmsg)
  end subroutine conv_run

  !> May return before `y` is computed.
  subroutine conv_run_tensors(self, x, y, residual, stat, errmsg)
    class(sporkle_conv2d), intent(in) :: self
    type(sporkle_tensor), intent(in) :: x
    type(sporkle_tensor), intent(inout) :: y
    type(sporkle_tensor), optional, intent(in) :: residual
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(c_ptr) :: c_residual
    c_residual = c_null_ptr
    if (present(residual)) then
      c_residual = residual%handle
      if (.not. c_associated(c_residual)) then
        call fail(sporkle_error_input, "the residual has not been created", stat, errmsg)
        return
      end if
    end if
    call finish(c_conv_run_tensors(self%handle, x%handle, c_residual, y%handle), stat, errmsg)
  end subroutine conv_run_tensors

  !> Measures the fastest way to run an input of shape(x), for up to `seconds` or a minute.
  subroutine conv_tune(self, input_shape, seconds, stat, errmsg)
    class(sporkle_conv2d), intent(inout) :: self
    integer, intent(in) :: input_shape(:)
    real, optional, intent(in) :: seconds
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: form
    real(c_double) :: budget
    budget = 60
    if (present(seconds)) budget = seconds
    call describe(form, int(input_shape(:min(size(input_shape), size(form%extents))), c_int64_t))
    call finish(c_conv_tune(self%handle, form%address, budget), stat, errmsg)
  end subroutine conv_tune

  subroutine conv_free(self)
    class(sporkle_conv2d), intent(inout) :: self
    call c_conv_free(self%handle)
    self%handle = c_null_ptr
  end subroutine conv_free

  !> c = activation(matmul(a, b) + bias), with a bias for each row.
  subroutine sporkle_gemm(device, a, b, c, bias, transpose_a, transpose_b, activation, precision, stat, errmsg)
    type(sporkle_device), intent(in) :: device
    real(c_float), contiguous, target, intent(in) :: a(:, :), b(:, :)
    real(c_float), contiguous, target, intent(inout) :: c(:, :)
    real(c_float), contiguous, target, optional, intent(in) :: bias(:)
    logical, optional, intent(in) :: transpose_a, transpose_b
    character(*), optional, intent(in) :: activation, precision
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_a, c_b, c_c, c_bias
    type(text), target :: names(2)
    type(c_gemm_options) :: options

    ! C sees every matrix transposed, so it multiplies them the other way round.
    options%size = c_sizeof(options)
    if (present(transpose_a)) options%transpose_b = merge(1, 0, transpose_a)
    if (present(transpose_b)) options%transpose_a = merge(1, 0, transpose_b)
    if (size(a, 2 - int(options%transpose_b)) /= size(b, 1 + int(options%transpose_a))) then
      call fail(sporkle_error_input, "gemm: a must have as many columns as b has rows", stat, errmsg)
      return
    end if
    call terminate(names(1), activation)
    call terminate(names(2), precision)
    options%activation = names(1)%address
    options%precision = names(2)%address
    call lend(c_a, a)
    call lend(c_b, b)
    call lend(c_c, c)
    if (present(bias)) call lend(c_bias, bias)
    call finish(c_gemm(device%handle, c_b%address, c_a%address, c_bias%address, options, c_c%address), stat, errmsg)
  end subroutine sporkle_gemm

  ! Streams

  subroutine stream_create(self, conv, devices, depth, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    type(sporkle_conv2d), intent(in) :: conv
    type(sporkle_device), optional, intent(in) :: devices(:)
    integer, optional, intent(in) :: depth
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(c_ptr), allocatable :: handles(:)
    integer(c_int32_t) :: slots
    allocate (handles(0))
    if (present(devices)) handles = devices%handle
    slots = 0
    if (present(depth)) slots = depth
    call finish(c_stream_create(conv%handle, handles, size(handles, kind=c_int32_t), slots, self%handle), stat, errmsg)
  end subroutine stream_create

  !> Whether another batch may be pushed. If not, pop one first.
  logical function stream_has_room(self)
    class(sporkle_stream), intent(in) :: self
    integer(c_int32_t), target :: answer
    call finish(c_stream_has_room(self%handle, c_loc(answer)))
    stream_has_room = answer /= 0
  end function stream_has_room

  subroutine stream_push(self, x, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    real(c_float), contiguous, target, intent(in) :: x(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_x
    call lend(c_x, x)
    call finish(c_stream_push(self%handle, c_x%address), stat, errmsg)
  end subroutine stream_push

  !> Waits for the oldest batch.
  subroutine stream_pop(self, y, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    real(c_float), contiguous, target, intent(inout) :: y(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_y
    call lend(c_y, y)
    call finish(c_stream_pop(self%handle, c_y%address), stat, errmsg)
  end subroutine stream_pop

  subroutine stream_free(self)
    class(sporkle_stream), intent(inout) :: self
    call c_stream_free(self%handle)
    self%handle = c_null_ptr
  end subroutine stream_free

end module sporkle
