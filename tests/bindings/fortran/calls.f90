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

    numbers = [1, 2, 3, 4]
    call select_and_sleep()
    call share()
    call remove_a_key()
    if (gpuvec_device_index(device) /= GPUVEC_DEVICE_CPU) call push_and_spill()
    call gpuvec_device_close(device)

contains

    subroutine select_and_sleep()
        logical(c_bool), target :: mask(4) = [.true., .false., .true., .true.]

        call expect(GPUVEC_OK, gpuvec_create(v, device, c_sizeof(seven), c_null_ptr))
        call expect(GPUVEC_OK, gpuvec_append_if(v, c_loc(numbers), c_loc(mask), 4_c_size_t, stream))
        call show('selected', v)
        call expect(GPUVEC_OK, gpuvec_keep_if(v, c_loc(mask(2)), stream))
        call show('kept', v)
        call expect(GPUVEC_OK, gpuvec_erase(v, 0_c_size_t, 1_c_size_t, stream))
        call show('erased', v)
        call expect(GPUVEC_OK, gpuvec_suspend(v, GPUVEC_KEEP, stream))
        call expect(GPUVEC_OK, gpuvec_resume(v, stream))
        call show('resumed', v)
        call expect(GPUVEC_OK, gpuvec_suspend(v, GPUVEC_DISCARD, stream))
        call expect(GPUVEC_OK, gpuvec_resume(v, stream))
        call show('discarded', v)
        call expect(GPUVEC_OK, gpuvec_destroy_async(v, stream))
        call expect(GPUVEC_OK, gpuvec_device_trim(device))
    end subroutine

    subroutine share()
        character(200) :: padded = 'socket'
        type(c_ptr) :: reader

        call expect(GPUVEC_OK, gpuvec_options_create(options))
        call expect(GPUVEC_OK, gpuvec_options_set_shared(options, padded))
        call expect(GPUVEC_OK, gpuvec_create(v, device, c_sizeof(seven), options))
        call expect(GPUVEC_OK, gpuvec_attach(reader, device, 'socket'))
        if (gpuvec_element_size(reader) /= 4) error stop 'the reader has the wrong element size'
        call expect(GPUVEC_OK, gpuvec_append(v, c_loc(numbers), 4_c_size_t, stream))
        call expect(GPUVEC_OK, gpuvec_publish(v, stream))
        call expect(GPUVEC_OK, gpuvec_sync(device, stream))
        call expect(GPUVEC_OK, gpuvec_follow(reader, 4_c_size_t, 60000))
        call expect(GPUVEC_ERR_INVALID, gpuvec_grant(v, c_null_ptr))

        ! With the path still set, this would meet the live writer's socket.
        call expect(GPUVEC_OK, gpuvec_options_set_shared(options))
        call expect(GPUVEC_OK, gpuvec_options_set_compressible(options, 1))
        call expect(GPUVEC_OK, gpuvec_create(x, device, c_sizeof(seven), options))
        call expect(GPUVEC_OK, gpuvec_destroy(x, stream))
        call gpuvec_options_destroy(options)

        call expect(GPUVEC_OK, gpuvec_destroy(v, stream))
        call expect(GPUVEC_ERR_ENDED, gpuvec_follow(reader, 5_c_size_t, 60000))
        call show('followed', reader)
        call expect(GPUVEC_OK, gpuvec_destroy(reader, stream))
    end subroutine

    subroutine remove_a_key()
        type(c_ptr) :: d
        type(gpuvec_dict_view) :: view

        numbers = [5, 7, 8, 9]
        call expect(GPUVEC_OK, gpuvec_dict_create(d, device, c_sizeof(seven), c_null_ptr))
        call expect(GPUVEC_OK, gpuvec_dict_reserve(d, 4_c_size_t, stream))
        call expect(GPUVEC_OK, gpuvec_dict_insert(d, c_loc(numbers), 4_c_size_t, c_null_ptr, stream))
        numbers = 10 * numbers
        call expect(GPUVEC_OK, gpuvec_create(v, device, c_sizeof(seven), c_null_ptr))
        call expect(GPUVEC_OK, gpuvec_append(v, c_loc(numbers), 4_c_size_t, stream))

        call expect(GPUVEC_OK, &
                    gpuvec_dict_remove(d, c_loc(seven), 1_c_size_t, [v], 1_c_size_t, stream))
        call expect(GPUVEC_OK, gpuvec_dict_shrink_to_fit(d, stream))
        call expect(GPUVEC_OK, gpuvec_dict_get_view(d, view, stream))
        if (c_sizeof(view) /= 128) error stop 'the view has the wrong size'
        call show('keys', gpuvec_dict_keys(d))
        call show('values', v)
        call expect(GPUVEC_OK, gpuvec_destroy(v, stream))
        call expect(GPUVEC_OK, gpuvec_dict_destroy(d, stream))
    end subroutine

    subroutine push_and_spill()
        integer(c_size_t), parameter :: piece = 2 * 1024**2
        integer(c_size_t) :: refused

        call expect(GPUVEC_OK, gpuvec_options_create(options))
        call expect(GPUVEC_OK, gpuvec_options_set_spill(options, piece, piece))
        call expect(GPUVEC_OK, gpuvec_create(v, device, 1_c_size_t, options))
        call expect(GPUVEC_OK, gpuvec_create(x, device, 8_c_size_t, c_null_ptr))
        call gpuvec_options_destroy(options)

        call expect(GPUVEC_OK, gpuvec_push_begin_columns([v, x], 2_c_size_t, sink, stream))
        call expect(GPUVEC_OK, gpuvec_push_order(v, 10_c_size_t, stream))
        call expect(GPUVEC_OK, gpuvec_push_sync(v, refused, stream))
        if (refused /= 0) error stop 'items were refused'
        call expect(GPUVEC_OK, gpuvec_push_end(x, stream=stream))

        call expect(GPUVEC_OK, gpuvec_resize(v, piece + 1, stream))
        if (gpuvec_bytes_spilled(v) /= piece) error stop 'the array did not spill'
        call expect(GPUVEC_OK, gpuvec_destroy(v, stream))
        call expect(GPUVEC_OK, gpuvec_destroy(x, stream))
    end subroutine

    subroutine show(label, array)
        character(*), intent(in) :: label
        type(c_ptr), intent(in) :: array
        integer(c_int), target :: found(4)

        call expect(GPUVEC_OK, &
                    gpuvec_read(array, 0_c_size_t, gpuvec_size(array), c_loc(found), stream))
        print '(2a, *(:, " ", i0))', label, ':', found(:gpuvec_size(array))
    end subroutine

    subroutine expect(wanted, status)
        integer(c_int), intent(in) :: wanted, status

        if (status /= wanted) error stop gpuvec_strerror(status) // ': ' // gpuvec_last_error()
    end subroutine

end program
