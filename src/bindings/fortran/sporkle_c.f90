! sporkle.h as Fortran sees it. It serves the module sporkle, and is not for programs.
module sporkle_c
  use, intrinsic :: iso_c_binding
  implicit none (type, external)
  public

  integer(c_int32_t), parameter :: reversed = 1, read_only = 2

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

  type, bind(c) :: c_model_options
    integer(c_size_t) :: size = 0
    type(c_ptr) :: precision = c_null_ptr, dtype = c_null_ptr
    integer(c_int64_t) :: tile = 0
  end type c_model_options

  type, bind(c) :: c_argument
    type(c_ptr) :: name = c_null_ptr, array = c_null_ptr, tensor = c_null_ptr
    integer(c_int32_t) :: flags = 0
  end type c_argument

  !> sporkle.h's dtypes.
  integer(c_int32_t), parameter :: float32 = 0, float64 = 2, int32 = 5, int64 = 6, boolean = 11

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

  ! Each is written out: gfortran loses `value` from the second call through an abstract interface.
  interface
    subroutine c_device_free(device) bind(c, name="sporkle_device_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: device
    end subroutine c_device_free
    subroutine c_tensor_free(tensor) bind(c, name="sporkle_tensor_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: tensor
    end subroutine c_tensor_free
    subroutine c_conv_free(conv) bind(c, name="sporkle_conv2d_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv
    end subroutine c_conv_free
    subroutine c_stream_free(stream) bind(c, name="sporkle_stream_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: stream
    end subroutine c_stream_free
    subroutine c_kernel_free(kernel) bind(c, name="sporkle_kernel_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: kernel
    end subroutine c_kernel_free
    integer(c_int) function c_device_synchronize(device) bind(c, name="sporkle_device_synchronize")
      import
      implicit none (type, external)
      type(c_ptr), value :: device
    end function c_device_synchronize
    integer(c_int) function c_device_describe(device, id, name) bind(c, name="sporkle_device_describe")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, id, name
    end function c_device_describe
    integer(c_int) function c_tensor_write(tensor, values) bind(c, name="sporkle_tensor_write")
      import
      implicit none (type, external)
      type(c_ptr), value :: tensor, values
    end function c_tensor_write
    integer(c_int) function c_tensor_read(tensor, output) bind(c, name="sporkle_tensor_read")
      import
      implicit none (type, external)
      type(c_ptr), value :: tensor, output
    end function c_tensor_read
    integer(c_int) function c_conv_output_shape(conv, input, extents) bind(c, name="sporkle_conv2d_output_shape")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv, input, extents
    end function c_conv_output_shape
    integer(c_int) function c_conv_run(conv, input, residual, output) bind(c, name="sporkle_conv2d_run")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv, input, residual, output
    end function c_conv_run
    integer(c_int) function c_conv_run_tensors(conv, input, residual, output) &
        bind(c, name="sporkle_conv2d_run_tensors")
      import
      implicit none (type, external)
      type(c_ptr), value :: conv, input, residual, output
    end function c_conv_run_tensors
    integer(c_int) function c_stream_has_room(stream, answer) bind(c, name="sporkle_stream_has_room")
      import
      implicit none (type, external)
      type(c_ptr), value :: stream, answer
    end function c_stream_has_room
    integer(c_int) function c_stream_push(stream, batch) bind(c, name="sporkle_stream_push")
      import
      implicit none (type, external)
      type(c_ptr), value :: stream, batch
    end function c_stream_push
    integer(c_int) function c_stream_pop(stream, output) bind(c, name="sporkle_stream_pop")
      import
      implicit none (type, external)
      type(c_ptr), value :: stream, output
    end function c_stream_pop
    integer(c_int) function c_kernel_load(device, path, name, flags, kernel) bind(c, name="sporkle_kernel_load")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, path, name
      integer(c_int32_t), value :: flags
      type(c_ptr), intent(out) :: kernel
    end function c_kernel_load
    integer(c_int) function c_kernel_run(kernel, arguments, count) bind(c, name="sporkle_kernel_run")
      import
      implicit none (type, external)
      type(c_ptr), value :: kernel
      integer(c_int32_t), value :: count
      type(c_argument), intent(in) :: arguments(count)
    end function c_kernel_run
    integer(c_int) function c_kernel_tune(kernel, arguments, count, seconds) bind(c, name="sporkle_kernel_tune")
      import
      implicit none (type, external)
      type(c_ptr), value :: kernel
      integer(c_int32_t), value :: count
      type(c_argument), intent(in) :: arguments(count)
      real(c_double), value :: seconds
    end function c_kernel_tune
    integer(c_int) function c_kernel_stream(kernel, fixed, count, devices, device_count, depth, stream) &
        bind(c, name="sporkle_kernel_stream")
      import
      implicit none (type, external)
      type(c_ptr), value :: kernel
      integer(c_int32_t), value :: count, device_count, depth
      type(c_argument), intent(in) :: fixed(count)
      type(c_ptr), intent(in) :: devices(device_count)
      type(c_ptr), intent(out) :: stream
    end function c_kernel_stream
    integer(c_int) function c_device_open(name, threads, device) bind(c, name="sporkle_device_open_with_threads")
      import
      implicit none (type, external)
      type(c_ptr), value :: name
      integer(c_int32_t), value :: threads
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
    subroutine c_model_free(model) bind(c, name="sporkle_model_free")
      import
      implicit none (type, external)
      type(c_ptr), value :: model
    end subroutine c_model_free
    integer(c_int) function c_model_load(device, path, options, model) &
        bind(c, name="sporkle_model_load")
      import
      implicit none (type, external)
      type(c_ptr), value :: device, path
      type(c_model_options), intent(in) :: options
      type(c_ptr), intent(out) :: model
    end function c_model_load
    integer(c_int) function c_model_metadata(model, key, found) bind(c, name="sporkle_model_metadata")
      import
      implicit none (type, external)
      type(c_ptr), value :: model, key
      type(c_ptr), intent(inout) :: found
    end function c_model_metadata
    integer(c_int) function c_model_with_outputs(model, names, count, part) &
        bind(c, name="sporkle_model_with_outputs")
      import
      implicit none (type, external)
      type(c_ptr), value :: model
      integer(c_int32_t), value :: count
      type(c_ptr), intent(in) :: names(count)
      type(c_ptr), intent(out) :: part
    end function c_model_with_outputs
    integer(c_int) function c_model_output_shape(model, inputs, count, number, extents, capacity, rank) &
        bind(c, name="sporkle_model_output_shape")
      import
      implicit none (type, external)
      type(c_ptr), value :: model
      integer(c_int32_t), value :: count, number, capacity
      type(c_argument), intent(in) :: inputs(count)
      integer(c_int64_t), intent(inout) :: extents(capacity)
      integer(c_int32_t), intent(inout) :: rank
    end function c_model_output_shape
    integer(c_int) function c_model_run(model, inputs, input_count, outputs, output_count) &
        bind(c, name="sporkle_model_run")
      import
      implicit none (type, external)
      type(c_ptr), value :: model
      integer(c_int32_t), value :: input_count, output_count
      type(c_argument), intent(in) :: inputs(input_count), outputs(output_count)
    end function c_model_run
    integer(c_int) function c_model_tune(model, inputs, count, seconds) &
        bind(c, name="sporkle_model_tune")
      import
      implicit none (type, external)
      type(c_ptr), value :: model
      integer(c_int32_t), value :: count
      type(c_argument), intent(in) :: inputs(count)
      real(c_double), value :: seconds
    end function c_model_tune
    integer(c_int) function c_model_stream(model, fixed, count, devices, device_count, depth, stream) &
        bind(c, name="sporkle_model_stream")
      import
      implicit none (type, external)
      type(c_ptr), value :: model, fixed
      integer(c_int32_t), value :: count, device_count, depth
      type(c_ptr), intent(in) :: devices(device_count)
      type(c_ptr), intent(out) :: stream
    end function c_model_stream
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

  subroutine describe_shape(described, extents)
    type(argument), target, intent(out) :: described
    integer, intent(in) :: extents(:)
    call describe(described, int(extents(:min(size(extents), size(described%extents))), c_int64_t))
  end subroutine describe_shape

  !> Every caller's `values` is contiguous, so the address lasts until it returns. Inputs are not
  !> targets there as well: gfortran 15 would then pass transpose(a) with the shape of a.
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

  !> An option's values. It is present: gfortran 15 crashes on passing an absent one.
  function listed(option) result(values)
    integer, intent(in) :: option(..)
    integer, allocatable :: values(:)
    select rank (option)
    rank (0)
      values = [option]
    rank (1)
      values = option
    rank default
      values = [integer ::]
    end select
  end function listed

  real(c_double) function budget(seconds)
    real, optional, intent(in) :: seconds
    budget = 60
    if (present(seconds)) budget = seconds
  end function budget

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
    if (index(message, "must not be null") > 0) message = message//" (open, create or load it first)"
    if (index(message, "the argument '") + index(message, "elemental") == 0 .and. &
        index(message, "shape [") + index(message, "got [") + index(message, "weights [") > 0) then
      message = message//" (shapes are in C's order, the reverse of Fortran's)"
    end if
    call fail(status, message, stat, errmsg)
  end subroutine finish

end module sporkle_c
