! The energy of some atoms and the forces on them, from a saved model, with neither Python nor PyTorch.
!
!   make lib
!   gfortran examples/forces.f90 -Lbuild/lib -ltvmlite -Wl,-rpath,build/lib -o forces
!   ./forces model.pt < atoms.txt
!
! The model takes positions [n, 3] and a cell [3, 3] in float64, and returns the energy as a 0-d
! tensor. The input has n, the three vectors of the cell, and the position of each atom.

! The part of tvmlite.h that the program below needs.
module tvmlite
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int), parameter :: tvmlite_float64 = 7
  integer(c_int), parameter :: tvmlite_kind_float = 3, tvmlite_kind_tensor = 6

  type, bind(c) :: tvmlite_tensor
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: dtype = 0, rank = 0
    type(c_ptr) :: sizes = c_null_ptr, strides = c_null_ptr
    logical(c_bool) :: read_only = .false.
    type(c_funptr) :: release = c_null_funptr
    type(c_ptr) :: owner = c_null_ptr
  end type

  type, bind(c) :: tvmlite_value
    integer(c_int) :: kind = 0
    integer(c_int64_t) :: integer = 0
    real(c_double) :: real = 0, imaginary = 0
    integer(c_size_t) :: count = 0
    type(c_ptr) :: string = c_null_ptr, items = c_null_ptr
    type(tvmlite_tensor) :: tensor
  end type

  interface
    integer(c_int) function tvmlite_load(path, model) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: model
    end function

    integer(c_int) function tvmlite_vjp(model, method, args, count, result, pullback) bind(c)
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: method(*)
      type(tvmlite_value), intent(in) :: args(*)
      integer(c_size_t), value :: count
      type(c_ptr), intent(out) :: result, pullback
    end function

    integer(c_int) function tvmlite_pull(pullback, cotangent, gradients) bind(c)
      import
      type(c_ptr), value :: pullback
      type(tvmlite_value), intent(in) :: cotangent
      type(c_ptr), intent(out) :: gradients
    end function

    integer(c_int) function tvmlite_copy_tensor(to, from) bind(c)
      import
      type(tvmlite_tensor), intent(in) :: to, from
    end function

    subroutine tvmlite_free_pullback(pullback) bind(c)
      import
      type(c_ptr), value :: pullback
    end subroutine

    subroutine tvmlite_free_result(result) bind(c)
      import
      type(c_ptr), value :: result
    end subroutine

    subroutine tvmlite_free(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine

    type(c_ptr) function tvmlite_last_error() bind(c)
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Ends the program with tvmlite's message, unless the status is 0.
  subroutine check(status)
    use, intrinsic :: iso_fortran_env, only: error_unit
    integer(c_int), intent(in) :: status
    character(kind=c_char), pointer :: message(:)
    if (status == 0) return
    call c_f_pointer(tvmlite_last_error(), message, [strlen(tvmlite_last_error())])
    write (error_unit, '(*(a))') message
    stop 1, quiet=.true.
  end subroutine
end module

program energy_and_forces
  use tvmlite
  implicit none
  character(4096) :: path
  integer :: n
  ! Fortran's first index is a tensor's last, so positions(3, n) has the sizes [n, 3].
  real(c_double), allocatable, target :: positions(:, :), forces(:, :)
  real(c_double), target :: cell(3, 3), energy
  integer(c_int64_t), target :: atom_sizes(2), cell_sizes(2) = 3
  type(tvmlite_value) :: args(2), minus_one
  type(tvmlite_value), pointer :: returned, of_arguments(:)
  type(c_ptr) :: model, result, pullback, gradients

  if (command_argument_count() /= 1) error stop "usage: forces MODEL < ATOMS"
  call get_command_argument(1, path)
  call check(tvmlite_load(trim(path)//c_null_char, model))
  read (*, *) n
  allocate (positions(3, n), forces(3, n))
  read (*, *) cell, positions
  atom_sizes = [n, 3]

  args%kind = tvmlite_kind_tensor
  args(1)%tensor = tvmlite_tensor(c_loc(positions), tvmlite_float64, 2, c_loc(atom_sizes))
  args(2)%tensor = tvmlite_tensor(c_loc(cell), tvmlite_float64, 2, c_loc(cell_sizes))
  call check(tvmlite_vjp(model, "forward"//c_null_char, args, 2_c_size_t, result, pullback))
  call c_f_pointer(result, returned)
  if (returned%kind /= tvmlite_kind_tensor) error stop "the model does not return a tensor"
  call check(tvmlite_copy_tensor(tvmlite_tensor(c_loc(energy), tvmlite_float64), returned%tensor))

  ! The forces are the gradient of minus the energy with respect to the first argument.
  minus_one%kind = tvmlite_kind_float
  minus_one%real = -1
  call check(tvmlite_pull(pullback, minus_one, gradients))
  call c_f_pointer(gradients, returned)
  call c_f_pointer(returned%items, of_arguments, [returned%count])
  call check(tvmlite_copy_tensor(tvmlite_tensor(c_loc(forces), tvmlite_float64, 2, c_loc(atom_sizes)), &
                                 of_arguments(1)%tensor))

  print '(es24.15e3)', energy
  print '(3es24.15e3)', forces
  call tvmlite_free_result(gradients)
  call tvmlite_free_pullback(pullback)
  call tvmlite_free_result(result)
  call tvmlite_free(model)
end program
