! SPDX-License-Identifier: MIT
! Appends a time series step by step, on a GPU or else the CPU, and doubles it where it lies.
!
!     gfortran $(pkg-config --variable=prefix gpuvec)/share/gpuvec/gpuvec.f90 series.f90 \
!         $(pkg-config --libs gpuvec) -o series
program series
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    use gpuvec
    implicit none

    integer, parameter :: points = 1000, steps = 500
    integer(c_int), target :: field(points)
    integer(c_int), allocatable, target :: history(:, :)
    type(c_ptr) :: device, v, first
    integer :: i, step

    ! One element is a whole field, so the array grows along Fortran's last dimension.
    call check(gpuvec_device_open(device, GPUVEC_DEVICE_AUTO))
    call check(gpuvec_create(v, device, c_sizeof(field), c_null_ptr))
    first = gpuvec_data(v)
    do step = 1, steps
        field = [(i * step, i = 1, points)]
        call check(gpuvec_append(v, c_loc(field), 1_c_size_t, c_null_ptr))
    end do
    call check(gpuvec_add(device, GPUVEC_I32, first, first, first, points * gpuvec_size(v), &
                          c_null_ptr))

    ! Positions count from 0, as in C.
    allocate (history(points, gpuvec_size(v)))
    call check(gpuvec_read(v, 0_c_size_t, gpuvec_size(v), c_loc(history), c_null_ptr))
    do step = 1, steps
        if (any(history(:, step) /= [(2 * i * step, i = 1, points)])) error stop 'WRONG'
    end do
    print '(i0, 3a)', size(history, 2), ' steps on ', gpuvec_device_name(device), ': right'

    deallocate (history)
    call check(gpuvec_destroy(v, c_null_ptr))
    call gpuvec_device_close(device)

contains

    subroutine check(status)
        integer(c_int), intent(in) :: status

        if (status == GPUVEC_OK) return
        write (error_unit, '(a)') gpuvec_last_error()
        stop 1
    end subroutine

end program
