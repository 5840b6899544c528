! SPDX-License-Identifier: MIT
! The kinds of argument that the example does not use.
program calls
    use gpuvec
    implicit none

    integer(c_int), target :: numbers(4) = [1, 2, 0, 0], seven = 7
    integer(c_size_t) :: total
    type(c_ptr) :: device, options, stream, v, x
    type(gpuvec_sink) :: sink

    print '(a)', gpuvec_version()
    print '(3a)', '[', gpuvec_last_error(), ']'
    call expect(GPUVEC_ERR_INVALID, gpuvec_device_open(device, -7))
    print '(5a)', '[', gpuvec_strerror(GPUVEC_ERR_INVALID), ': ', gpuvec_last_error(), ']'

    stream = transfer(GPUVEC_STREAM_PER_THREAD, c_null_ptr)
    call expect(GPUVEC_OK, gpuvec_device_open(device, GPUVEC_DEVICE_AUTO))
    call expect(GPUVEC_OK, gpuvec_device_memory(device, total_bytes=total))
    if (total < 2**20) error stop 'too little memory'

    call expect(GPUVEC_OK, gpuvec_options_create(options))
    call expect(GPUVEC_OK, gpuvec_options_set_max_size(options, 4_c_size_t))
    call expect(GPUVEC_OK, gpuvec_options_set_factor(options, 2.0_c_double))
    call expect(GPUVEC_ERR_INVALID, gpuvec_options_set_factor(options, 0.5_c_double))
    call expect(GPUVEC_OK, gpuvec_create(v, device, c_sizeof(seven), options))
    call gpuvec_options_destroy(options)

    call expect(GPUVEC_OK, gpuvec_append(v, c_loc(numbers), 4_c_size_t, stream))
    call expect(GPUVEC_ERR_FULL, gpuvec_resize(v, 5_c_size_t, stream))
    call expect(GPUVEC_OK, gpuvec_fill(v, 1_c_size_t, 1_c_size_t, c_loc(seven), stream))
    x = gpuvec_data(v)
    call expect(GPUVEC_OK, &
                gpuvec_sum(device, GPUVEC_I32, x, [x, x, x], 3_c_size_t, 4_c_size_t, stream))

    if (c_sizeof(sink) /= 64) error stop 'the sink has the wrong size'
    if (gpuvec_device_index(device) /= GPUVEC_DEVICE_CPU) then
        call expect(GPUVEC_OK, gpuvec_push_begin(v, sink, stream))
        call expect(GPUVEC_OK, gpuvec_push_end(v, stream=stream))
    end if

    call expect(GPUVEC_OK, gpuvec_read(v, 0_c_size_t, gpuvec_size(v), c_loc(numbers), stream))
    print '(*(i0, :, " "))', numbers
    call expect(GPUVEC_OK, gpuvec_destroy(v, stream))
    call gpuvec_device_close(device)

contains

    subroutine expect(wanted, status)
        integer(c_int), intent(in) :: wanted, status

        if (status /= wanted) error stop gpuvec_strerror(status) // ': ' // gpuvec_last_error()
    end subroutine

end program
