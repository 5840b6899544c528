# The same cases run between real processes on the CPU, on the fake driver and on a GPU.
# What calls.c counts and fails.
share_wraps = -Wl,--wrap=socket,--wrap=bind,--wrap=listen,--wrap=connect,--wrap=accept4 \
	-Wl,--wrap=sendmsg,--wrap=recvmsg,--wrap=poll,--wrap=eventfd,--wrap=memfd_create \
	-Wl,--wrap=fchmod,--wrap=flock,--wrap=unlinkat,--wrap=geteuid
share_ldadd = tests/lib/share/libsharing.la $(check_ldadd)

if HAVE_CHECK
check_LTLIBRARIES += tests/lib/share/libsharing.la
tests_lib_share_libsharing_la_CPPFLAGS = $(check_cppflags)
tests_lib_share_libsharing_la_SOURCES = \
	tests/lib/share/access.c \
	tests/lib/share/calls.c \
	tests/lib/share/deaths.c \
	tests/lib/share/following.c \
	tests/lib/share/kernels.h \
	tests/lib/share/limits.c \
	tests/lib/share/remote.c \
	tests/lib/share/sharing.c \
	tests/lib/share/sharing.h \
	tests/lib/share/shortages.c

check_PROGRAMS += tests/lib/share/check-cpu
TESTS += tests/lib/share/check-cpu
tool_tests += tests/lib/share/check-cpu
tests_lib_share_check_cpu_SOURCES = tests/lib/share/check-cpu.c tests/lib/share/wire.c
tests_lib_share_check_cpu_CPPFLAGS = $(check_cppflags)
tests_lib_share_check_cpu_LDADD = $(share_ldadd)
tests_lib_share_check_cpu_LDFLAGS = $(wraps) $(share_wraps)

if HAVE_CUDA
check_PROGRAMS += tests/lib/share/check-fake tests/lib/share/check-gpu
TESTS += tests/lib/share/check-fake tests/lib/share/check-gpu
tool_tests += tests/lib/share/check-fake
tests_lib_share_check_fake_SOURCES = tests/lib/share/check-fake.c
tests_lib_share_check_fake_CPPFLAGS = $(check_cppflags)
tests_lib_share_check_fake_LDADD = $(share_ldadd) tests/support/fake/libcuda.la
tests_lib_share_check_fake_LDFLAGS = $(wraps) $(share_wraps) -no-install -Wl,--disable-new-dtags
tests_lib_share_check_gpu_SOURCES = tests/lib/share/check-gpu.c tests/lib/share/kernels.cu
tests_lib_share_check_gpu_CPPFLAGS = $(check_cppflags)
tests_lib_share_check_gpu_LDADD = $(share_ldadd) $(CUDART_LIBS)
tests_lib_share_check_gpu_LDFLAGS = $(share_wraps)

share_objects = tests/lib/share/kernels.$(OBJEXT)
$(share_objects): $(public_headers) tests/lib/share/kernels.h
endif
endif

bench_sources += tests/bench/share.cu
