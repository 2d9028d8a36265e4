! Heat spreads from a point on a plate, which stays on the device between steps.
! Usage: heat [DEVICE]
program heat
  use sporkle
  implicit none (type, external)
  integer, parameter :: n = 65, steps = 100
  real, parameter :: rate = 0.2, pi = acos(-1.0)
  real :: plate(n, n, 1), stencil(3, 3, 1, 1)
  character(32) :: name = "auto"
  type(sporkle_device) :: device
  type(sporkle_conv2d) :: step
  type(sporkle_tensor) :: now, next
  integer :: i

  if (command_argument_count() > 0) call get_command_argument(1, name)
  plate = 0
  plate(33, 33, 1) = 1
  stencil = reshape([0.0, rate, 0.0, rate, 1 - 4*rate, rate, 0.0, rate, 0.0], shape(stencil))

  call device%open(name)
  call step%create(device, stencil, padding=1)
  call now%create(device, shape(plate))
  call next%create(device, shape(plate))
  call now%write(plate)
  do i = 1, steps/2
    call step%run(now, next)
    call step%run(next, now)
  end do
  call now%read(plate)
  print "(a, f6.4, a, f6.4)", "the centre is at ", plate(33, 33, 1), "; theory says ", 1/(4*pi*rate*steps)

  call now%free()
  call next%free()
  call step%free()
  call device%free()
end program heat
