! SPDX-License-Identifier: MIT
! gpuvec.h for Fortran 2018. Compile this file with the program, and link with -lgpuvec.
!
! Names and arguments are those of the manual; start with gpuvec-fortran(7). Devices, options,
! arrays, streams and addresses are type(c_ptr): pass c_loc(x) for a contiguous host array, and
! c_null_ptr for NULL. Positions count from 0. Text, paths too, is in Fortran strings.
module gpuvec
    use, intrinsic :: iso_c_binding
    implicit none
    private :: from_c, to_c

    ! Of this file. gpuvec_version() gives that of the library in use.
    integer(c_int), parameter :: GPUVEC_VERSION_MAJOR = 0
    integer(c_int), parameter :: GPUVEC_VERSION_MINOR = 4
    integer(c_int), parameter :: GPUVEC_VERSION_PATCH = 0

    ! Statuses
    enum, bind(c)
        enumerator :: GPUVEC_OK = 0
        enumerator :: GPUVEC_ERR_INVALID = 1
        enumerator :: GPUVEC_ERR_NO_MEMORY = 2
        enumerator :: GPUVEC_ERR_NO_DEVICE = 3
        enumerator :: GPUVEC_ERR_DRIVER = 4
        enumerator :: GPUVEC_ERR_UNSUPPORTED = 5
        enumerator :: GPUVEC_ERR_FULL = 6
        enumerator :: GPUVEC_ERR_ENDED = 7
    end enum

    ! Element types
    enum, bind(c)
        enumerator :: GPUVEC_I8 = 0
        enumerator :: GPUVEC_I16 = 1
        enumerator :: GPUVEC_I32 = 2
        enumerator :: GPUVEC_I64 = 3
        enumerator :: GPUVEC_U8 = 4
        enumerator :: GPUVEC_U16 = 5
        enumerator :: GPUVEC_U32 = 6
        enumerator :: GPUVEC_U64 = 7
        enumerator :: GPUVEC_F16 = 8
        enumerator :: GPUVEC_BF16 = 9
        enumerator :: GPUVEC_F32 = 10
        enumerator :: GPUVEC_F64 = 11
    end enum

    ! Layouts
    enum, bind(c)
        enumerator :: GPUVEC_ROW_MAJOR = 0
        enumerator :: GPUVEC_COLUMN_MAJOR = 1
    end enum

    ! Kinds of storage
    enum, bind(c)
        enumerator :: GPUVEC_STORAGE_MAPPED = 0
        enumerator :: GPUVEC_STORAGE_MOVING = 1
        enumerator :: GPUVEC_STORAGE_MAPPED_OR_MOVING = 2
        enumerator :: GPUVEC_STORAGE_MANAGED = 3
        enumerator :: GPUVEC_STORAGE_MANAGED_MIGRATING = 4
    end enum

    ! What becomes of a suspended array's contents
    enum, bind(c)
        enumerator :: GPUVEC_KEEP = 0
        enumerator :: GPUVEC_DISCARD = 1
    end enum

    ! What an array is doing
    enum, bind(c)
        enumerator :: GPUVEC_STATE_READY = 0
        enumerator :: GPUVEC_STATE_PUSHING = 1
        enumerator :: GPUVEC_STATE_SUSPENDED = 2
        enumerator :: GPUVEC_STATE_READING = 3
    end enum

    integer(c_int), parameter :: GPUVEC_DEVICE_CPU = -1
    integer(c_int), parameter :: GPUVEC_DEVICE_AUTO = -2

    ! A type(c_ptr) constant can only be null, so pass transfer(this, c_null_ptr).
    integer(c_intptr_t), parameter :: GPUVEC_STREAM_PER_THREAD = 2

    type, bind(c) :: gpuvec_sink
        integer(c_int64_t), private :: opaque(8)
    end type

    type, bind(c) :: gpuvec_dict_sink
        integer(c_int64_t), private :: opaque(16)
    end type

    type, bind(c) :: gpuvec_dict_view
        integer(c_int64_t), private :: opaque(16)
    end type

    ! Devices
    interface
        integer(c_int) function gpuvec_device_count(count) bind(c)
            import
            integer(c_int), intent(out) :: count
        end function

        integer(c_int) function gpuvec_device_open(out, index) bind(c)
            import
            type(c_ptr), intent(inout) :: out
            integer(c_int), value :: index
        end function

        subroutine gpuvec_device_close(device) bind(c)
            import
            type(c_ptr), value :: device
        end subroutine

        integer(c_int) function gpuvec_device_index(device) bind(c)
            import
            type(c_ptr), value :: device
        end function

        integer(c_int) function gpuvec_device_memory(device, free_bytes, total_bytes) bind(c)
            import
            type(c_ptr), value :: device
            integer(c_size_t), intent(out), optional :: free_bytes, total_bytes
        end function

        integer(c_int) function gpuvec_device_trim(device) bind(c)
            import
            type(c_ptr), value :: device
        end function

        integer(c_int) function gpuvec_sync(device, stream) bind(c)
            import
            type(c_ptr), value :: device, stream
        end function
    end interface

    ! Options
    interface
        integer(c_int) function gpuvec_options_create(out) bind(c)
            import
            type(c_ptr), intent(inout) :: out
        end function

        subroutine gpuvec_options_destroy(options) bind(c)
            import
            type(c_ptr), value :: options
        end subroutine

        integer(c_int) function gpuvec_options_set_storage(options, storage) bind(c)
            import
            type(c_ptr), value :: options
            integer(c_int), value :: storage
        end function

        integer(c_int) function gpuvec_options_set_max_size(options, count) bind(c)
            import
            type(c_ptr), value :: options
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_options_set_factor(options, factor) bind(c)
            import
            type(c_ptr), value :: options
            real(c_double), value :: factor
        end function

        integer(c_int) function gpuvec_options_set_threshold(options, threshold) bind(c)
            import
            type(c_ptr), value :: options
            real(c_double), value :: threshold
        end function

        integer(c_int) function gpuvec_options_set_push_timeout(options, milliseconds) bind(c)
            import
            type(c_ptr), value :: options
            integer(c_int), value :: milliseconds
        end function

        ! For SIZE_MAX, pass -1_c_size_t.
        integer(c_int) function gpuvec_options_set_spill(options, device_bytes, host_bytes) bind(c)
            import
            type(c_ptr), value :: options
            integer(c_size_t), value :: device_bytes, host_bytes
        end function

        integer(c_int) function gpuvec_options_set_compressible(options, on) bind(c)
            import
            type(c_ptr), value :: options
            integer(c_int), value :: on
        end function
    end interface

    ! Arrays
    interface
        integer(c_int) function gpuvec_create(out, device, element_size, options) bind(c)
            import
            type(c_ptr), intent(inout) :: out
            type(c_ptr), value :: device, options
            integer(c_size_t), value :: element_size
        end function

        integer(c_int) function gpuvec_destroy(v, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
        end function

        integer(c_int) function gpuvec_destroy_async(v, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
        end function

        integer(c_int) function gpuvec_reserve(v, count, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_resize(v, count, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_set_size(v, count) bind(c)
            import
            type(c_ptr), value :: v
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_shrink_to_fit(v, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
        end function

        integer(c_int) function gpuvec_append(v, source, count, stream) bind(c)
            import
            type(c_ptr), value :: v, source, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_write(v, first, count, source, stream) bind(c)
            import
            type(c_ptr), value :: v, source, stream
            integer(c_size_t), value :: first, count
        end function

        integer(c_int) function gpuvec_fill(v, first, count, element, stream) bind(c)
            import
            type(c_ptr), value :: v, element, stream
            integer(c_size_t), value :: first, count
        end function

        integer(c_int) function gpuvec_read(v, first, count, host, stream) bind(c)
            import
            type(c_ptr), value :: v, host, stream
            integer(c_size_t), value :: first, count
        end function

        ! A mask is an array of logical(c_bool) or integer(c_int8_t).
        integer(c_int) function gpuvec_append_if(v, source, mask, count, stream) bind(c)
            import
            type(c_ptr), value :: v, source, mask, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_keep_if(v, mask, stream) bind(c)
            import
            type(c_ptr), value :: v, mask, stream
        end function

        integer(c_int) function gpuvec_erase(v, first, count, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), value :: first, count
        end function

        integer(c_int) function gpuvec_suspend(v, contents, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_int), value :: contents
        end function

        integer(c_int) function gpuvec_resume(v, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
        end function

        type(c_ptr) function gpuvec_data(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_size_t) function gpuvec_size(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_size_t) function gpuvec_element_size(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_size_t) function gpuvec_capacity(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_size_t) function gpuvec_bytes_held(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_size_t) function gpuvec_bytes_spilled(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_int) function gpuvec_storage_kind(v) bind(c)
            import
            type(c_ptr), value :: v
        end function

        integer(c_int) function gpuvec_state_of(v) bind(c)
            import
            type(c_ptr), value :: v
        end function
    end interface

    ! Pushing, from kernels written in CUDA C++
    interface
        integer(c_int) function gpuvec_push_begin(v, sink, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            type(gpuvec_sink), intent(out) :: sink
        end function

        integer(c_int) function gpuvec_push_end(v, refused, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), intent(out), optional :: refused
        end function

        integer(c_int) function gpuvec_push_begin_columns(columns, count, sink, stream) bind(c)
            import
            type(c_ptr), intent(in) :: columns(*)
            integer(c_size_t), value :: count
            type(gpuvec_sink), intent(out) :: sink
            type(c_ptr), value :: stream
        end function

        integer(c_int) function gpuvec_push_order(v, blocks, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), value :: blocks
        end function

        integer(c_int) function gpuvec_push_sync(v, refused, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
            integer(c_size_t), intent(out), optional :: refused
        end function
    end interface

    ! Dictionaries
    interface
        integer(c_int) function gpuvec_dict_create(out, device, key_size, options) bind(c)
            import
            type(c_ptr), intent(out) :: out
            type(c_ptr), value :: device, options
            integer(c_size_t), value :: key_size
        end function

        integer(c_int) function gpuvec_dict_destroy(d, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
        end function

        type(c_ptr) function gpuvec_dict_keys(d) bind(c)
            import
            type(c_ptr), value :: d
        end function

        integer(c_size_t) function gpuvec_dict_bytes_held(d) bind(c)
            import
            type(c_ptr), value :: d
        end function

        integer(c_int) function gpuvec_dict_insert(d, keys, count, rows, stream) bind(c)
            import
            type(c_ptr), value :: d, keys, rows, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_dict_find(d, keys, count, rows, stream) bind(c)
            import
            type(c_ptr), value :: d, keys, rows, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_dict_get_view(d, view, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
            type(gpuvec_dict_view), intent(out) :: view
        end function

        integer(c_int) function gpuvec_dict_remove(d, keys, count, columns, column_count, stream) &
            bind(c)
            import
            type(c_ptr), value :: d, keys, stream
            type(c_ptr), intent(in) :: columns(*)
            integer(c_size_t), value :: count, column_count
        end function

        integer(c_int) function gpuvec_dict_keep_if(d, mask, stream) bind(c)
            import
            type(c_ptr), value :: d, mask, stream
        end function

        integer(c_int) function gpuvec_dict_clear(d, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
        end function

        integer(c_int) function gpuvec_dict_reserve(d, count, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_dict_shrink_to_fit(d, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
        end function

        integer(c_int) function gpuvec_dict_push_begin(d, columns, count, sink, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
            type(c_ptr), intent(in) :: columns(*)
            integer(c_size_t), value :: count
            type(gpuvec_dict_sink), intent(out) :: sink
        end function

        integer(c_int) function gpuvec_dict_push_sync(d, refused, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
            integer(c_size_t), intent(out), optional :: refused
        end function

        integer(c_int) function gpuvec_dict_push_end(d, refused, stream) bind(c)
            import
            type(c_ptr), value :: d, stream
            integer(c_size_t), intent(out), optional :: refused
        end function
    end interface

    ! Sharing
    interface
        integer(c_int) function gpuvec_publish(v, stream) bind(c)
            import
            type(c_ptr), value :: v, stream
        end function

        integer(c_int) function gpuvec_follow(v, count, milliseconds) bind(c)
            import
            type(c_ptr), value :: v
            integer(c_size_t), value :: count
            integer(c_int), value :: milliseconds
        end function

        integer(c_int) function gpuvec_grant(v, peer) bind(c)
            import
            type(c_ptr), value :: v, peer
        end function
    end interface

    ! Arithmetic
    interface
        integer(c_int) function gpuvec_add(device, type, out, a, b, count, stream) bind(c)
            import
            type(c_ptr), value :: device, out, a, b, stream
            integer(c_int), value :: type
            integer(c_size_t), value :: count
        end function

        integer(c_int) function gpuvec_sum(device, type, out, inputs, input_count, count, stream) &
                bind(c)
            import
            type(c_ptr), value :: device, out, stream
            integer(c_int), value :: type
            type(c_ptr), intent(in) :: inputs(*)
            integer(c_size_t), value :: input_count, count
        end function

        integer(c_int) function gpuvec_add_2d(device, type, out, out_layout, a, a_layout, b, &
                b_layout, rows, columns, stream) bind(c)
            import
            type(c_ptr), value :: device, out, a, b, stream
            integer(c_int), value :: type, out_layout, a_layout, b_layout
            integer(c_size_t), value :: rows, columns
        end function
    end interface

contains

    function gpuvec_strerror(status) result(text)
        integer(c_int), intent(in) :: status
        character(:), allocatable :: text
        interface
            type(c_ptr) function c_strerror(status) bind(c, name='gpuvec_strerror')
                import
                integer(c_int), value :: status
            end function
        end interface

        text = from_c(c_strerror(status))
    end function

    function gpuvec_last_error() result(text)
        character(:), allocatable :: text
        interface
            type(c_ptr) function c_last_error() bind(c, name='gpuvec_last_error')
                import
            end function
        end interface

        text = from_c(c_last_error())
    end function

    function gpuvec_version() result(text)
        character(:), allocatable :: text
        interface
            type(c_ptr) function c_version() bind(c, name='gpuvec_version')
                import
            end function
        end interface

        text = from_c(c_version())
    end function

    function gpuvec_device_name(device) result(text)
        type(c_ptr), intent(in) :: device
        character(:), allocatable :: text
        interface
            type(c_ptr) function c_device_name(device) bind(c, name='gpuvec_device_name')
                import
                type(c_ptr), value :: device
            end function
        end interface

        text = from_c(c_device_name(device))
    end function

    ! Without a path, the array is not shared.
    integer(c_int) function gpuvec_options_set_shared(options, path) result(status)
        type(c_ptr), intent(in) :: options
        character(*), intent(in), optional :: path
        interface
            integer(c_int) function c_set_shared(options, path) &
                    bind(c, name='gpuvec_options_set_shared')
                import
                type(c_ptr), value :: options
                character(kind=c_char), intent(in), optional :: path(*)
            end function
        end interface

        if (present(path)) then
            status = c_set_shared(options, to_c(path))
        else
            status = c_set_shared(options)
        end if
    end function

    integer(c_int) function gpuvec_attach(out, device, path) result(status)
        type(c_ptr), intent(inout) :: out
        type(c_ptr), intent(in) :: device
        character(*), intent(in) :: path
        interface
            integer(c_int) function c_attach(out, device, path) bind(c, name='gpuvec_attach')
                import
                type(c_ptr), intent(inout) :: out
                type(c_ptr), value :: device
                character(kind=c_char), intent(in) :: path(*)
            end function
        end interface

        status = c_attach(out, device, to_c(path))
    end function

    ! Trailing blanks are padding, as in the name that OPEN takes.
    function to_c(path) result(string)
        character(*), intent(in) :: path
        character(len_trim(path) + 1, c_char) :: string

        string = trim(path) // c_null_char
    end function

    function from_c(string) result(text)
        type(c_ptr), intent(in) :: string
        character(:), allocatable :: text
        character(kind=c_char), pointer :: characters(:)
        interface
            integer(c_size_t) function c_strlen(string) bind(c, name='strlen')
                import
                type(c_ptr), value :: string
            end function
        end interface

        call c_f_pointer(string, characters, [c_strlen(string)])
        allocate (character(size(characters)) :: text)
        text = transfer(characters, text)
    end function

end module
