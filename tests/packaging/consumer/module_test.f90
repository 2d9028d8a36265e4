! The Fortran module against plain loops. Usage: program DEVICE ITS_NAME EXAMPLE_KERNELS
program module_test
  use sporkle
  implicit none (type, external)
  real :: x(9, 7, 2, 3), w(3, 2, 2, 4), bias(4)
  character(32) :: name
  character(256) :: description, kernels
  type(sporkle_device) :: device

  call get_command_argument(1, name)
  call device%open(name, threads=3)
  call expect(index(device%id(), trim(name)) == 1, "id")
  call get_command_argument(2, description)
  call expect(device%name() == description, "name")
  call random_number(x)
  call random_number(w)
  call random_number(bias)
  call options_are_in_fortrans_order()
  call sections_work_both_ways()
  call tensors_take_a_residual()
  call a_stream_keeps_its_order()
  call a_copy_outlives_the_next_create()
  call gemm_is_matmul()
  call get_command_argument(3, kernels)
  call kernels_take_arrays_in_fortrans_order()
  call kernels_take_scalars_and_stream()
  call models_take_images_in_fortrans_order()
  call failures_set_stat()
  call device%free()
  print "(a)", "passed"

  call device%open("abacus")

contains

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) error stop what
  end subroutine expect

  subroutine models_take_images_in_fortrans_order()
    real, parameter :: image(2, 1, 3, 1) = reshape([1, 3, 0, 0, 0, 0], [2, 1, 3, 1])
    real :: scores(3, 1), edges(2, 1, 1, 1)
    type(sporkle_model) :: model, part
    type(sporkle_tensor) :: input, outputs(2)
    type(sporkle_stream) :: stream
    integer :: number, stat
    call model%load(device, trim(kernels)//"/../colours.onnx", dtype="float16", tile=sporkle_tile_auto)
    call expect(model%metadata("classes")//model%metadata("absent") == "red green blue", "a model's metadata")
    call expect(all(model%output_shape(shape(image)) == shape(scores)), "a model's output shape")
    call model%tune(shape(image), 0.0)
    call model%run(image, scores)
    call expect(near([scores], [4.0, -2.0, -2.0]), "a model on arrays")
    call model%run(image, edges, stat=stat)
    call expect(stat == sporkle_error_input, "a model's output of the wrong shape")
    part = model%with_outputs(["edges"])
    call part%run(image, edges)
    call expect(near([edges], [3.0, 1.0]), "a model's chosen output")
    call part%free()
    edges = 0

    call input%create(device, shape(image))
    call input%write(image)
    do number = 1, 2
      call outputs(number)%create(device, model%output_shape([input], number))
    end do
    call model%run([input], outputs)
    call outputs(2)%read(edges)
    call expect(near([edges], [3.0, 1.0]), "a model on tensors")

    call stream%create(model)
    call stream%push(2*image)
    call stream%pop(scores)
    call expect(near([scores], [8.0, -4.0, -4.0]), "a model's stream")
    call stream%free()
    call model%free()
    call input%free()
    call outputs(1)%free()
    call outputs(2)%free()
  end subroutine models_take_images_in_fortrans_order

  logical function near(values, expected)
    real, intent(in) :: values(:), expected(:)
    near = size(values) == size(expected)
    if (near) near = norm2(values - expected) <= 5e-6*norm2(expected)
  end function near

  function by_loops(input, stride, padding, dilation) result(y)
    real, intent(in) :: input(:, :, :, :)
    integer, intent(in) :: stride(2), padding(4), dilation(2)
    real, allocatable :: y(:, :, :, :), padded(:, :, :)
    integer :: whole(2), reach(2), first(2), last(2), i, j, k, n
    whole = [size(input, 1), size(input, 2)] + padding(:2) + padding(3:)
    reach = ([size(w, 1), size(w, 2)] - 1)*dilation
    last = (whole - reach - 1)/stride + 1
    allocate (y(last(1), last(2), size(w, 4), size(input, 4)))
    allocate (padded(whole(1), whole(2), size(input, 3)), source=0.0)
    do n = 1, size(y, 4)
      padded(padding(1) + 1:whole(1) - padding(3), padding(2) + 1:whole(2) - padding(4), :) = input(:, :, :, n)
      do k = 1, size(y, 3)
        do j = 1, size(y, 2)
          do i = 1, size(y, 1)
            first = ([i, j] - 1)*stride + 1
            last = first + reach
            y(i, j, k, n) = sum(padded(first(1):last(1):dilation(1), first(2):last(2):dilation(2), :)*w(:, :, :, k))
          end do
        end do
      end do
    end do
  end function by_loops

  subroutine options_are_in_fortrans_order()
    type(sporkle_conv2d) :: conv
    real, allocatable :: y(:, :, :, :), expected(:, :, :, :)
    integer :: k
    call conv%create(device, w, bias, stride=[2, 1], padding=[0, 1, 2, 3], dilation=[1, 2])
    allocate (expected, source=by_loops(x, [2, 1], [0, 1, 2, 3], [1, 2]))
    do k = 1, size(bias)
      expected(:, :, k, :) = expected(:, :, k, :) + bias(k)
    end do
    call expect(all(conv%output_shape(shape(x)) == shape(expected)), "output_shape")
    allocate (y, mold=expected)
    call conv%tune(shape(x), seconds=0.1)
    call conv%run(x, y)
    call expect(near([y], [expected]), "options")
    call conv%free()
  end subroutine options_are_in_fortrans_order

  subroutine sections_work_both_ways()
    type(sporkle_conv2d) :: conv
    real :: y(10, 6, 4, 2)
    y = -1
    call conv%create(device, w, padding=[1, 0])
    call conv%run(x(9:1:-2, :, :, 2:), y(::2, :, :, :))
    call expect(near([y(::2, :, :, :)], [by_loops(x(9:1:-2, :, :, 2:), [1, 1], [1, 0, 1, 0], [1, 1])]), "sections")
    call expect(all(y(2::2, :, :, :) < 0), "between the sections")
    call conv%free()
  end subroutine sections_work_both_ways

  subroutine tensors_take_a_residual()
    type(sporkle_conv2d) :: conv
    type(sporkle_tensor) :: input, residual, output
    real :: r(9, 7, 4, 3), y(9, 7, 4, 3)
    call random_number(r)
    r = -6*r
    call conv%create(device, w, same_padding=.true., activation="relu")
    call input%create(device, shape(x))
    call residual%create(device, shape(r))
    call output%create(device, shape(y))
    call input%write(x)
    call residual%write(r)
    call conv%run(input, output, residual)
    call device%synchronize()
    call output%read(y)
    call expect(near([y], [max(by_loops(x, [1, 1], [1, 0, 1, 1], [1, 1]) + r, 0.0)]), "tensors")
    call conv%free()
    call input%free()
    call residual%free()
    call output%free()
  end subroutine tensors_take_a_residual

  subroutine a_stream_keeps_its_order()
    type(sporkle_conv2d) :: conv
    type(sporkle_stream) :: stream
    real :: y(7, 6, 4, 3)
    integer :: pushed, popped
    call conv%create(device, w)
    call stream%create(conv, [device], depth=2)
    pushed = 0
    do popped = 1, 3
      do while (pushed < 3)
        if (.not. stream%has_room()) exit
        pushed = pushed + 1
        call stream%push(x(:, :, :, pushed))
      end do
      call stream%pop(y(:, :, :, popped))
    end do
    call expect(near([y], [by_loops(x, [1, 1], [0, 0, 0, 0], [1, 1])]), "stream")
    call stream%free()
    call conv%free()
  end subroutine a_stream_keeps_its_order

  subroutine a_copy_outlives_the_next_create()
    type(sporkle_conv2d) :: conv, first
    real :: y(7, 6, 4, 3)
    call conv%create(device, w)
    first = conv
    call conv%create(device, -w)
    call first%run(x, y)
    call expect(near([y], [by_loops(x, [1, 1], [0, 0, 0, 0], [1, 1])]), "a copy")
    call first%free()
    call conv%free()
  end subroutine a_copy_outlives_the_next_create

  subroutine gemm_is_matmul()
    real :: a(4, 6), b(6, 5), c(4, 5)
    call random_number(a)
    call random_number(b)
    call sporkle_gemm(device, a, b, c, bias)
    call expect(near([c], [matmul(a, b) + spread(bias, 2, 5)]), "gemm")
    call sporkle_gemm(device, transpose(a), b, c, transpose_a=.true.)
    call expect(near([c], [matmul(a, b)]), "gemm with a transposed")
  end subroutine gemm_is_matmul

  subroutine kernels_take_arrays_in_fortrans_order()
    real, target :: a(4, 6), b(6, 5), c(4, 5)
    type(sporkle_loaded_kernel) :: kernel
    type(sporkle_tensor) :: resident
    call random_number(a)
    call random_number(b)
    call resident%create(device, shape(b))
    call resident%write(b)
    call kernel%load(device, trim(kernels)//"/gemm.f90", "gemm")
    call kernel%bind("a", a)
    call kernel%bind("b", resident)
    call kernel%bind("c", c)
    call kernel%run()
    call expect(near([c], [matmul(a, b)]), "a kernel")
    call kernel%free()
    call resident%free()
  end subroutine kernels_take_arrays_in_fortrans_order

  subroutine kernels_take_scalars_and_stream()
    real, target :: v(3), u(3), total
    type(sporkle_loaded_kernel) :: kernel
    type(sporkle_stream) :: stream
    character(400) :: message
    integer :: stat
    v = [1, 2, 3]
    u = 1
    call kernel%load(device, trim(kernels)//"/saxpy.f90", "saxpy")
    call kernel%set("a", 5)
    call kernel%set("a", 2.0)
    call kernel%bind("x", v)
    call kernel%run(stat, message)
    call expect(stat == sporkle_error_input .and. index(message, "'y' must be given") > 0, "a missing argument")
    call kernel%set("y", 1.0)
    call kernel%run(stat, message)
    call expect(stat == sporkle_error_input .and. index(message, "as a variable") > 0, "a lost result")
    call kernel%bind("y", u)
    call kernel%tune(0.1)
    call kernel%run()
    call expect(near(u, [3.0, 5.0, 7.0]), "saxpy")
    call kernel%free()

    call kernel%load(device, trim(kernels)//"/dot.f90", "dot")
    call kernel%bind("y", u)
    call stream%create(kernel)
    call stream%push(v)
    call stream%pop(total)
    call expect(nint(total) == 34, "a kernel's stream")
    call stream%free()
    call kernel%bind("x", u)
    call kernel%bind("total", total)
    call kernel%set("m", 3)
    call kernel%run(stat, message)
    call expect(stat == sporkle_error_input .and. index(message, "no argument 'm'") > 0, "a mistyped name")
    call kernel%set("n", 3)
    call kernel%run()
    call expect(nint(total) == 83, "a scalar result")
    call kernel%free()
  end subroutine kernels_take_scalars_and_stream

  subroutine failures_set_stat()
    type(sporkle_conv2d) :: conv
    real :: y(2, 2, 2, 2)
    character(200) :: message
    integer :: stat
    call conv%run(x, y, stat=stat, errmsg=message)
    call expect(stat == sporkle_error_input .and. index(message, "convolution") > 0, "never created")
    call conv%create(device, w, stride=[1, 2, 3], stat=stat, errmsg=message)
    call expect(stat == sporkle_error_input .and. index(message, "stride") > 0, "three strides")
    call conv%create(device, w, stat=stat)
    call expect(stat == 0, "success")
    call conv%run(x, y, stat=stat, errmsg=message)
    call expect(stat == sporkle_error_input .and. index(message, "[3, 4, 6, 7]") > 0, "a wrong output")
    call conv%free()
  end subroutine failures_set_stat

end program module_test
