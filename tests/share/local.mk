# The same cases run between real processes on the CPU, on the fake driver and on a GPU.
# What calls.c counts and fails.
share_wraps = -Wl,--wrap=socket,--wrap=bind,--wrap=listen,--wrap=connect,--wrap=accept4 \
	-Wl,--wrap=sendmsg,--wrap=recvmsg,--wrap=poll,--wrap=eventfd,--wrap=memfd_create \
	-Wl,--wrap=fchmod,--wrap=flock,--wrap=unlinkat,--wrap=geteuid
share_ldadd = tests/share/libsharing.la $(check_ldadd)

if HAVE_CHECK
check_LTLIBRARIES += tests/share/libsharing.la
tests_share_libsharing_la_CPPFLAGS = $(check_cppflags)
tests_share_libsharing_la_SOURCES = \
	tests/share/access.c \
	tests/share/calls.c \
	tests/share/deaths.c \
	tests/share/following.c \
	tests/share/kernels.h \
	tests/share/limits.c \
	tests/share/remote.c \
	tests/share/sharing.c \
	tests/share/sharing.h \
	tests/share/shortages.c

check_PROGRAMS += tests/share/check-cpu
TESTS += tests/share/check-cpu
tool_tests += tests/share/check-cpu
tests_share_check_cpu_SOURCES = tests/share/check-cpu.c tests/share/wire.c
tests_share_check_cpu_CPPFLAGS = $(check_cppflags)
tests_share_check_cpu_LDADD = $(share_ldadd)
tests_share_check_cpu_LDFLAGS = $(wraps) $(share_wraps)

if HAVE_CUDA
check_PROGRAMS += tests/share/check-fake tests/share/check-gpu
TESTS += tests/share/check-fake tests/share/check-gpu
tool_tests += tests/share/check-fake
tests_share_check_fake_SOURCES = tests/share/check-fake.c
tests_share_check_fake_CPPFLAGS = $(check_cppflags)
tests_share_check_fake_LDADD = $(share_ldadd) tests/fake/libcuda.la
tests_share_check_fake_LDFLAGS = $(wraps) $(share_wraps) -no-install -Wl,--disable-new-dtags
tests_share_check_gpu_SOURCES = tests/share/check-gpu.c tests/share/kernels.cu
tests_share_check_gpu_CPPFLAGS = $(check_cppflags)
tests_share_check_gpu_LDADD = $(share_ldadd) $(CUDART_LIBS)
tests_share_check_gpu_LDFLAGS = $(share_wraps)

share_objects = tests/share/kernels.$(OBJEXT)
$(share_objects): $(public_headers) tests/share/kernels.h
endif
endif

bench_sources += tests/bench/share.cu
