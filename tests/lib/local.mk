# The same cases run on the CPU, on the fake driver and on a real GPU: see docs/testing.md.
check_cppflags = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(CHECK_CFLAGS)
check_ldadd = tests/lib/libcases.la lib/libinternal.la $(CHECK_LIBS)
# What host-faults.c counts and fails.
wraps = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=posix_memalign \
	-Wl,--wrap=free,--wrap=mmap,--wrap=munmap,--wrap=mprotect,--wrap=pthread_create

include tests/support/fake/local.mk

if HAVE_CHECK
check_LTLIBRARIES += tests/lib/libcases.la
tests_lib_libcases_la_CPPFLAGS = $(check_cppflags)
tests_lib_libcases_la_SOURCES = \
	tests/lib/ops/arithmetic.c \
	tests/lib/array/array.c \
	tests/lib/common.c \
	tests/lib/array/contents.c \
	tests/lib/dict/cases.c \
	tests/lib/dict/removals.c \
	tests/lib/dict/twin.c \
	tests/lib/dict/twin.h \
	tests/support/faults.h \
	tests/lib/array/growth.c \
	tests/support/harness.c \
	tests/support/harness.h \
	tests/lib/sweep/host-faults.c \
	tests/lib/array/huge.c \
	tests/lib/array/memory.c \
	tests/lib/model/contents.c \
	tests/lib/model/life.c \
	tests/lib/model/model.h \
	tests/lib/model/push.c \
	tests/lib/model/run.c \
	tests/lib/model/share.c \
	tests/lib/probe/pattern.c \
	tests/support/pusher.c \
	tests/support/pusher.h \
	tests/support/reference.c \
	tests/support/reference.h \
	tests/lib/array/spare.c \
	tests/lib/sweep/basic.c \
	tests/lib/dict/sweep.c \
	tests/lib/sweep/memory.c \
	tests/lib/sweep/push.c \
	tests/lib/sweep/share.c \
	tests/lib/sweep/sweep.c \
	tests/lib/sweep/sweep.h

check_PROGRAMS += tests/lib/check-cpu tests/lib/check-gpu
TESTS += tests/lib/check-cpu tests/lib/check-gpu
tests_lib_check_cpu_SOURCES = tests/lib/check-cpu.c tests/lib/cpu/cpu.c
tests_lib_check_cpu_CPPFLAGS = $(check_cppflags)
tests_lib_check_cpu_LDADD = $(check_ldadd)
tests_lib_check_cpu_LDFLAGS = $(wraps)
tests_lib_check_gpu_SOURCES = tests/lib/check-gpu.c
tests_lib_check_gpu_CPPFLAGS = $(check_cppflags)
tests_lib_check_gpu_LDADD = $(check_ldadd)

if HAVE_CUDA
tests_lib_libcases_la_SOURCES += \
	tests/support/fake/calls.h \
	tests/support/caller.c \
	tests/support/caller.h \
	tests/lib/cuda/context.c \
	tests/lib/cuda/lifetime.c \
	tests/lib/array/streams.c

# The fake is linked in, so that dlopen() finds it, and LD_LIBRARY_PATH cannot bring a real driver.
check_PROGRAMS += tests/lib/check-fake
TESTS += tests/lib/check-fake
tests_lib_check_fake_CPPFLAGS = $(check_cppflags)
tests_lib_check_fake_LDADD = $(check_ldadd) tests/support/fake/libcuda.la
tests_lib_check_fake_LDFLAGS = $(wraps) -no-install -Wl,--disable-new-dtags
tests_lib_check_fake_SOURCES = \
	tests/lib/check-fake.c \
	tests/lib/cuda/company.c \
	tests/lib/sweep/driver-faults.c \
	tests/lib/cuda/mishaps.c \
	tests/lib/cuda/poses.c \
	tests/lib/push/pushing.c
endif
endif

python_tests += \
	tests/lib/test_architecture.py \
	tests/lib/test_library.py
installed_tests += tests/lib/include/test_headers.py
EXTRA_DIST += tests/lib/binding.py

include tests/support/tools.mk
