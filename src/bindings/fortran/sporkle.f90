! Sporkle for Fortran 2018, over its C API; see docs/fortran.md.
!
! Arrays are real32 and in Fortran's own order: x(W, H, C, N) and weights(S, R, C/groups, K). So are
! options: stride = [along W, along H]. A failure sets `stat` and `errmsg`, or without `stat` stops
! the program. Objects are handles: an assignment refers to the same one, and only `free` ends it.
! It is one file, since programs name it in their own builds.
module sporkle
  use sporkle_c
  implicit none (type, external)
  private
  public :: sporkle_device, sporkle_tensor, sporkle_conv2d, sporkle_loaded_kernel, sporkle_model
  public :: sporkle_stream, sporkle_gemm

  !> The values of `stat`, other than 0.
  integer, parameter, public :: sporkle_error_input = 1, sporkle_error_device = 2, &
                                sporkle_error_memory = 3, sporkle_error_internal = 4
  !> For a model's `tile`.
  integer, parameter, public :: sporkle_tile_auto = -1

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

  !> A kernel's argument, as it was last set or bound.
  type :: setting
    character(64, c_char) :: name = ""
    type(c_ptr) :: tensor = c_null_ptr, data = c_null_ptr
    integer(c_int32_t) :: dtype = 0, rank = 0
    integer(c_int64_t) :: extents(15) = 0, scalar = 0
  end type setting

  type :: sporkle_loaded_kernel
    type(c_ptr), private :: handle = c_null_ptr
    type(setting), allocatable, private :: settings(:)
    !> A name that has been reported as no argument's. The next `set` or `bind` drops it.
    character(64, c_char), pointer, private :: refused => null()
  contains
    procedure :: load => kernel_load
    procedure :: set => kernel_set
    procedure, private :: bind_real32, bind_real64, bind_int32, bind_int64, bind_logical, bind_tensor
    generic :: bind => bind_real32, bind_real64, bind_int32, bind_int64, bind_logical, bind_tensor
    procedure :: run => kernel_run
    procedure :: tune => kernel_tune
    procedure :: free => kernel_free
  end type sporkle_loaded_kernel

  type :: sporkle_model
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure :: load => model_load
    procedure :: with_outputs => model_with_outputs
    procedure :: metadata => model_metadata
    procedure, private :: model_output_shape, model_output_shape_for, model_run, model_run_tensors
    generic :: output_shape => model_output_shape, model_output_shape_for
    generic :: run => model_run, model_run_tensors
    procedure :: tune => model_tune
    procedure :: free => model_free
  end type sporkle_model

  type :: sporkle_stream
    type(c_ptr), private :: handle = c_null_ptr
  contains
    procedure, private :: stream_create, stream_of_kernel, stream_of_model
    generic :: create => stream_create, stream_of_kernel, stream_of_model
    procedure :: has_room => stream_has_room
    procedure :: push => stream_push
    procedure :: pop => stream_pop
    procedure :: free => stream_free
  end type sporkle_stream

contains

  ! Devices

  !> "auto", which is the default, "cpu", "vulkan[:N]", "opengl[:N]" or "amd[:N]".
  !> `threads` is the count of CPU threads.
  subroutine device_open(self, name, stat, errmsg, threads)
    class(sporkle_device), intent(inout) :: self
    character(*), optional, intent(in) :: name
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer, optional, intent(in) :: threads
    type(text), target :: c_name
    integer(c_int32_t) :: c_threads
    call terminate(c_name, "auto")
    if (present(name)) call terminate(c_name, name)
    c_threads = 0
    if (present(threads)) c_threads = threads
    call finish(c_device_open(c_name%address, c_threads, self%handle), stat, errmsg)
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
    real(c_float), contiguous, intent(in) :: values(..)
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
    real(c_float), contiguous, intent(in) :: weights(:, :, :, :)
    real(c_float), contiguous, optional, intent(in) :: bias(:)
    integer, optional, intent(in) :: stride(..), padding(..), dilation(..), groups
    logical, optional, intent(in) :: same_padding
    character(*), optional, intent(in) :: activation, layout, precision
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_weights, c_bias
    type(text), target :: names(3)
    type(c_conv_options) :: options
    integer, allocatable :: strides(:), pads(:), dilations(:)

    allocate (strides, dilations, source=[1])
    allocate (pads, source=[0])
    if (present(stride)) strides = listed(stride)
    if (present(padding)) pads = listed(padding)
    if (present(dilation)) dilations = listed(dilation)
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
    call describe_shape(form, input_shape)
    call finish(c_conv_output_shape(self%handle, form%address, c_loc(c_extents)), stat, errmsg)
    extents = int(c_extents(size(extents):1:-1))
  end function conv_output_shape

  !> On a batch, or on one image without the last axis.
  subroutine conv_run(self, x, y, residual, stat, errmsg)
    class(sporkle_conv2d), intent(in) :: self
    real(c_float), contiguous, intent(in) :: x(..)
    real(c_float), contiguous, target, intent(inout) :: y(..)
    real(c_float), contiguous, optional, intent(in) :: residual(..)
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
    call describe_shape(form, input_shape)
    call finish(c_conv_tune(self%handle, form%address, budget(seconds)), stat, errmsg)
  end subroutine conv_tune

  subroutine conv_free(self)
    class(sporkle_conv2d), intent(inout) :: self
    call c_conv_free(self%handle)
    self%handle = c_null_ptr
  end subroutine conv_free

  !> c = activation(matmul(a, b) + bias), with a bias for each row.
  subroutine sporkle_gemm(device, a, b, c, bias, transpose_a, transpose_b, activation, precision, stat, errmsg)
    type(sporkle_device), intent(in) :: device
    real(c_float), contiguous, intent(in) :: a(:, :), b(:, :)
    real(c_float), contiguous, target, intent(inout) :: c(:, :)
    real(c_float), contiguous, optional, intent(in) :: bias(:)
    logical, optional, intent(in) :: transpose_a, transpose_b
    character(*), optional, intent(in) :: activation, precision
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_a, c_b, c_c, c_bias
    type(text), target :: names(2)
    type(c_gemm_options) :: options
    character(128) :: message

    ! C sees every matrix transposed, so it multiplies them the other way round.
    options%size = c_sizeof(options)
    if (present(transpose_a)) options%transpose_b = merge(1, 0, transpose_a)
    if (present(transpose_b)) options%transpose_a = merge(1, 0, transpose_b)
    if (size(a, 2 - int(options%transpose_b)) /= size(b, 1 + int(options%transpose_a))) then
      write (message, "(a, 2(i0, ' x ', i0, :, ' and '))") "gemm: a must have as many columns as b has rows; got ", &
        shape(a), shape(b)
      call fail(sporkle_error_input, trim(message), stat, errmsg)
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

  ! Kernels

  subroutine kernel_load(self, device, path, name, checked, stat, errmsg)
    class(sporkle_loaded_kernel), intent(inout) :: self
    type(sporkle_device), intent(in) :: device
    character(*), intent(in) :: path, name
    logical, optional, intent(in) :: checked
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(text), target :: c_path, c_name
    integer(c_int32_t) :: flags
    flags = 0
    if (present(checked)) flags = merge(1, 2, checked)
    call terminate(c_path, path)
    call terminate(c_name, name)
    if (allocated(self%settings)) deallocate (self%settings)
    call finish(c_kernel_load(device%handle, c_path%address, c_name%address, flags, self%handle), stat, errmsg)
    if (c_associated(self%handle)) allocate (self%refused, source=repeat(" ", 64))
  end subroutine kernel_load

  subroutine keep(self, name, new)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    type(setting), value :: new
    new%name = name(:min(len_trim(name), len(new%name) - 1))//c_null_char
    if (.not. allocated(self%settings)) allocate (self%settings(0))
    if (associated(self%refused)) then
      self%settings = pack(self%settings, self%settings%name /= self%refused)
    end if
    self%settings = [pack(self%settings, self%settings%name /= new%name), new]
  end subroutine keep

  !> Copies a scalar that the kernel only reads. One of another type is refused by `run`.
  subroutine kernel_set(self, name, value)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    class(*), intent(in) :: value
    select type (value)
    type is (real(c_float))
      call keep(self, name, setting(dtype=float64, scalar=transfer(real(value, c_double), 0_c_int64_t)))
    type is (real(c_double))
      call keep(self, name, setting(dtype=float64, scalar=transfer(value, 0_c_int64_t)))
    type is (integer(c_int32_t))
      call keep(self, name, setting(dtype=int64, scalar=value))
    type is (integer(c_int64_t))
      call keep(self, name, setting(dtype=int64, scalar=value))
    type is (logical)
      call keep(self, name, setting(dtype=boolean, scalar=merge(1, 0, value)))
    class default
      call keep(self, name, setting(dtype=-1))
    end select
  end subroutine kernel_set

  subroutine keep_array(self, name, dtype, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: dtype
    type(*), target, intent(in) :: values(..)
    type(setting) :: new
    if (.not. is_contiguous(values)) call fail(sporkle_error_input, "what is bound to '"//name//"' must be contiguous")
    new = setting(dtype=dtype, rank=rank(values))
    new%extents(new%rank:1:-1) = shape(values, c_int64_t)
    if (size(values, kind=c_int64_t) > 0) new%data = c_loc(values)
    call keep(self, name, new)
  end subroutine keep_array

  ! These remember where a variable is, so it must be a contiguous target.

  subroutine bind_real32(self, name, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    real(c_float), pointer, intent(in) :: values(..)
    call keep_array(self, name, float32, values)
  end subroutine bind_real32

  subroutine bind_real64(self, name, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    real(c_double), pointer, intent(in) :: values(..)
    call keep_array(self, name, float64, values)
  end subroutine bind_real64

  subroutine bind_int32(self, name, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    integer(c_int32_t), pointer, intent(in) :: values(..)
    call keep_array(self, name, int32, values)
  end subroutine bind_int32

  subroutine bind_int64(self, name, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    integer(c_int64_t), pointer, intent(in) :: values(..)
    call keep_array(self, name, int64, values)
  end subroutine bind_int64

  subroutine bind_logical(self, name, values)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    logical(c_bool), pointer, intent(in) :: values(..)
    call keep_array(self, name, boolean, values)
  end subroutine bind_logical

  subroutine bind_tensor(self, name, tensor)
    class(sporkle_loaded_kernel), intent(inout) :: self
    character(*), intent(in) :: name
    type(sporkle_tensor), intent(in) :: tensor
    call keep(self, name, setting(tensor=tensor%handle, dtype=-1))
  end subroutine bind_tensor

  !> `arguments` points into the other two.
  subroutine lay_out(kernel, settings, arrays, arguments)
    type(sporkle_loaded_kernel), intent(in) :: kernel
    type(setting), allocatable, target, intent(out) :: settings(:)
    type(c_array), allocatable, target, intent(out) :: arrays(:)
    type(c_argument), allocatable, intent(out) :: arguments(:)
    integer :: i
    allocate (settings(0))
    if (allocated(kernel%settings)) settings = kernel%settings
    allocate (arrays(size(settings)), arguments(size(settings)))
    do i = 1, size(settings)
      arrays(i) = c_array(settings(i)%data, settings(i)%dtype, settings(i)%rank, c_loc(settings(i)%extents))
      if (.not. c_associated(arrays(i)%data)) arrays(i)%data = c_loc(settings(i)%scalar)
      arguments(i) = c_argument(name=c_loc(settings(i)%name), tensor=settings(i)%tensor, flags=reversed)
      if (c_associated(settings(i)%tensor)) cycle
      arguments(i)%array = c_loc(arrays(i))
      if (settings(i)%rank == 0 .and. .not. c_associated(settings(i)%data)) arguments(i)%flags = read_only
    end do
  end subroutine lay_out

  !> As `finish`, for a call that was given the kernel's settings.
  subroutine finish_with(kernel, status, stat, errmsg)
    type(sporkle_loaded_kernel), intent(in) :: kernel
    integer(c_int), intent(in) :: status
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    character(:), allocatable :: message
    integer :: i
    if (status /= 0 .and. associated(kernel%refused) .and. allocated(kernel%settings)) then
      call from_c(c_last_error(), message)
      do i = 1, size(kernel%settings)
        associate (name => kernel%settings(i)%name)
          if (index(message, "no argument '"//name(:index(name, c_null_char) - 1)//"'") > 0) kernel%refused = name
        end associate
      end do
    end if
    call finish(status, stat, errmsg)
  end subroutine finish_with

  subroutine kernel_run(self, stat, errmsg)
    class(sporkle_loaded_kernel), intent(in) :: self
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(setting), allocatable, target :: settings(:)
    type(c_array), allocatable, target :: arrays(:)
    type(c_argument), allocatable :: arguments(:)
    call lay_out(self, settings, arrays, arguments)
    call finish_with(self, c_kernel_run(self%handle, arguments, size(arguments, kind=c_int32_t)), stat, errmsg)
  end subroutine kernel_run

  subroutine kernel_tune(self, seconds, stat, errmsg)
    class(sporkle_loaded_kernel), intent(inout) :: self
    real, optional, intent(in) :: seconds
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(setting), allocatable, target :: settings(:)
    type(c_array), allocatable, target :: arrays(:)
    type(c_argument), allocatable :: arguments(:)
    call lay_out(self, settings, arrays, arguments)
    call finish_with(self, c_kernel_tune(self%handle, arguments, size(arguments, kind=c_int32_t), budget(seconds)), &
                     stat, errmsg)
  end subroutine kernel_tune

  subroutine kernel_free(self)
    class(sporkle_loaded_kernel), intent(inout) :: self
    call c_kernel_free(self%handle)
    if (associated(self%refused)) deallocate (self%refused)
    self%handle = c_null_ptr
  end subroutine kernel_free

  ! Models

  subroutine model_load(self, device, path, precision, dtype, stat, errmsg, tile)
    class(sporkle_model), intent(inout) :: self
    type(sporkle_device), intent(in) :: device
    character(*), intent(in) :: path
    character(*), optional, intent(in) :: precision, dtype
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer, optional, intent(in) :: tile
    type(text), target :: c_path, c_precision, c_dtype
    type(c_model_options) :: options
    call terminate(c_path, path)
    call terminate(c_precision, precision)
    call terminate(c_dtype, dtype)
    options = c_model_options(c_sizeof(options), c_precision%address, c_dtype%address)
    if (present(tile)) options%tile = tile
    call finish(c_model_load(device%handle, c_path%address, options, self%handle), stat, errmsg)
  end subroutine model_load

  !> Another handle, which shares the weights and computes only the outputs of those names.
  function model_with_outputs(self, names, stat, errmsg) result(part)
    class(sporkle_model), intent(in) :: self
    character(*), intent(in) :: names(:)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(sporkle_model) :: part
    type(text), target :: c_names(size(names))
    type(c_ptr) :: addresses(size(names))
    integer :: number
    do number = 1, size(names)
      call terminate(c_names(number), names(number))
      addresses(number) = c_names(number)%address
    end do
    call finish(c_model_with_outputs(self%handle, addresses, size(names), part%handle), stat, errmsg)
  end function model_with_outputs

  !> What the file has for that key. Empty if it has nothing.
  function model_metadata(self, key) result(string)
    class(sporkle_model), intent(in) :: self
    character(*), intent(in) :: key
    character(:), allocatable :: string
    type(text), target :: c_key
    type(c_ptr) :: found
    found = c_null_ptr
    call terminate(c_key, key)
    call finish(c_model_metadata(self%handle, c_key%address, found))
    string = ""
    if (c_associated(found)) call from_c(found, string)
  end function model_metadata

  elemental type(c_argument) function as_argument(tensor)
    type(sporkle_tensor), intent(in) :: tensor
    as_argument = c_argument(tensor=tensor%handle)
  end function as_argument

  function shape_of_output(model, inputs, number, stat, errmsg) result(extents)
    type(c_ptr), intent(in) :: model
    type(c_argument), intent(in) :: inputs(:)
    integer, optional, intent(in) :: number
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer, allocatable :: extents(:)
    integer(c_int64_t) :: c_extents(15)
    integer(c_int32_t) :: axes, from_zero
    axes = 0
    from_zero = 0
    if (present(number)) from_zero = number - 1
    call finish(c_model_output_shape(model, inputs, size(inputs), from_zero, c_extents, size(c_extents), axes), &
                stat, errmsg)
    extents = int(c_extents(axes:1:-1))
  end function shape_of_output

  !> Of the first output or that of `number`, for one input of shape(x). Empty after a failure.
  function model_output_shape(self, input_shape, number, stat, errmsg) result(extents)
    class(sporkle_model), intent(in) :: self
    integer, intent(in) :: input_shape(:)
    integer, optional, intent(in) :: number
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer, allocatable :: extents(:)
    type(argument), target :: form
    call describe_shape(form, input_shape)
    extents = shape_of_output(self%handle, [c_argument(array=form%address)], number, stat, errmsg)
  end function model_output_shape

  function model_output_shape_for(self, inputs, number, stat, errmsg) result(extents)
    class(sporkle_model), intent(in) :: self
    type(sporkle_tensor), intent(in) :: inputs(:)
    integer, optional, intent(in) :: number
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    integer, allocatable :: extents(:)
    extents = shape_of_output(self%handle, as_argument(inputs), number, stat, errmsg)
  end function model_output_shape_for

  !> From its one input to its first output.
  subroutine model_run(self, x, y, stat, errmsg)
    class(sporkle_model), intent(in) :: self
    real(c_float), contiguous, intent(in) :: x(..)
    real(c_float), contiguous, target, intent(inout) :: y(..)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: c_x, c_y
    call lend(c_x, x)
    call lend(c_y, y)
    call finish(c_model_run(self%handle, [c_argument(array=c_x%address)], 1, [c_argument(array=c_y%address)], 1), &
                stat, errmsg)
  end subroutine model_run

  !> All its inputs and outputs, in the model's order. May return before they are computed.
  subroutine model_run_tensors(self, inputs, outputs, stat, errmsg)
    class(sporkle_model), intent(in) :: self
    type(sporkle_tensor), intent(in) :: inputs(:), outputs(:)
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    call finish(c_model_run(self%handle, as_argument(inputs), size(inputs), as_argument(outputs), size(outputs)), &
                stat, errmsg)
  end subroutine model_run_tensors

  !> As for a convolution. `input_shape` is that of its first input.
  subroutine model_tune(self, input_shape, seconds, stat, errmsg)
    class(sporkle_model), intent(inout) :: self
    integer, intent(in) :: input_shape(:)
    real, optional, intent(in) :: seconds
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(argument), target :: form
    call describe_shape(form, input_shape)
    call finish(c_model_tune(self%handle, [c_argument(array=form%address)], 1, budget(seconds)), stat, errmsg)
  end subroutine model_tune

  subroutine model_free(self)
    class(sporkle_model), intent(inout) :: self
    call c_model_free(self%handle)
    self%handle = c_null_ptr
  end subroutine model_free

  ! Streams

  subroutine read_stream_options(devices, depth, handles, slots)
    type(sporkle_device), optional, intent(in) :: devices(:)
    integer, optional, intent(in) :: depth
    type(c_ptr), allocatable, intent(out) :: handles(:)
    integer(c_int32_t), intent(out) :: slots
    allocate (handles(0))
    if (present(devices)) handles = devices%handle
    slots = 0
    if (present(depth)) slots = depth
  end subroutine read_stream_options

  !> What has been set and bound is the same for every batch.
  subroutine stream_of_kernel(self, kernel, devices, depth, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    type(sporkle_loaded_kernel), intent(in) :: kernel
    type(sporkle_device), optional, intent(in) :: devices(:)
    integer, optional, intent(in) :: depth
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(setting), allocatable, target :: settings(:)
    type(c_array), allocatable, target :: arrays(:)
    type(c_argument), allocatable :: fixed(:)
    type(c_ptr), allocatable :: handles(:)
    integer(c_int32_t) :: slots
    call lay_out(kernel, settings, arrays, fixed)
    call read_stream_options(devices, depth, handles, slots)
    call finish_with(kernel, c_kernel_stream(kernel%handle, fixed, size(fixed, kind=c_int32_t), handles, &
                                             size(handles, kind=c_int32_t), slots, self%handle), stat, errmsg)
  end subroutine stream_of_kernel

  subroutine stream_of_model(self, model, devices, depth, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    type(sporkle_model), intent(in) :: model
    type(sporkle_device), optional, intent(in) :: devices(:)
    integer, optional, intent(in) :: depth
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(c_ptr), allocatable :: handles(:)
    integer(c_int32_t) :: slots
    call read_stream_options(devices, depth, handles, slots)
    call finish(c_model_stream(model%handle, c_null_ptr, 0, handles, size(handles), slots, self%handle), stat, errmsg)
  end subroutine stream_of_model

  subroutine stream_create(self, conv, devices, depth, stat, errmsg)
    class(sporkle_stream), intent(inout) :: self
    type(sporkle_conv2d), intent(in) :: conv
    type(sporkle_device), optional, intent(in) :: devices(:)
    integer, optional, intent(in) :: depth
    integer, optional, intent(out) :: stat
    character(*), optional, intent(inout) :: errmsg
    type(c_ptr), allocatable :: handles(:)
    integer(c_int32_t) :: slots
    call read_stream_options(devices, depth, handles, slots)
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
    real(c_float), contiguous, intent(in) :: x(..)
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
