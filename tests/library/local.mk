# The same cases run on the CPU, on the fake driver and on a real GPU: see docs/testing.md.
check_cppflags = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(CHECK_CFLAGS)
check_ldadd = tests/library/libcases.la lib/libinternal.la $(CHECK_LIBS)
# What host-faults.c counts and fails.
wraps = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=posix_memalign \
	-Wl,--wrap=free,--wrap=mmap,--wrap=munmap,--wrap=mprotect,--wrap=pthread_create

include tests/fake/local.mk

if HAVE_CHECK
check_LTLIBRARIES += tests/library/libcases.la
tests_library_libcases_la_CPPFLAGS = $(check_cppflags)
tests_library_libcases_la_SOURCES = \
	tests/library/arithmetic.c \
	tests/library/array.c \
	tests/library/common.c \
	tests/library/contents.c \
	tests/library/dict/cases.c \
	tests/library/dict/twin.c \
	tests/library/dict/twin.h \
	tests/library/faults.h \
	tests/library/growth.c \
	tests/library/harness.c \
	tests/library/harness.h \
	tests/library/host-faults.c \
	tests/library/huge.c \
	tests/library/memory.c \
	tests/library/model/contents.c \
	tests/library/model/life.c \
	tests/library/model/model.h \
	tests/library/model/push.c \
	tests/library/model/run.c \
	tests/library/model/share.c \
	tests/library/pattern.c \
	tests/library/pusher.c \
	tests/library/pusher.h \
	tests/library/reference.c \
	tests/library/reference.h \
	tests/library/spare.c \
	tests/library/sweep/basic.c \
	tests/library/sweep/dict.c \
	tests/library/sweep/memory.c \
	tests/library/sweep/push.c \
	tests/library/sweep/share.c \
	tests/library/sweep/sweep.c \
	tests/library/sweep/sweep.h

check_PROGRAMS += tests/library/check-cpu tests/library/check-gpu
TESTS += tests/library/check-cpu tests/library/check-gpu
tests_library_check_cpu_SOURCES = tests/library/check-cpu.c tests/library/cpu.c
tests_library_check_cpu_CPPFLAGS = $(check_cppflags)
tests_library_check_cpu_LDADD = $(check_ldadd)
tests_library_check_cpu_LDFLAGS = $(wraps)
tests_library_check_gpu_SOURCES = tests/library/check-gpu.c
tests_library_check_gpu_CPPFLAGS = $(check_cppflags)
tests_library_check_gpu_LDADD = $(check_ldadd)

if HAVE_CUDA
tests_library_libcases_la_SOURCES += \
	tests/fake/calls.h \
	tests/library/caller.c \
	tests/library/caller.h \
	tests/library/context.c \
	tests/library/lifetime.c \
	tests/library/streams.c

# The fake is linked in, so that dlopen() finds it, and LD_LIBRARY_PATH cannot bring a real driver.
check_PROGRAMS += tests/library/check-fake
TESTS += tests/library/check-fake
tests_library_check_fake_CPPFLAGS = $(check_cppflags)
tests_library_check_fake_LDADD = $(check_ldadd) tests/fake/libcuda.la
tests_library_check_fake_LDFLAGS = $(wraps) -no-install -Wl,--disable-new-dtags
tests_library_check_fake_SOURCES = \
	tests/library/check-fake.c \
	tests/library/company.c \
	tests/library/driver-faults.c \
	tests/library/mishaps.c \
	tests/library/poses.c \
	tests/library/pushing.c
endif
endif

python_tests += \
	tests/library/test_architecture.py \
	tests/library/test_command_faults.py \
	tests/library/test_library.py
EXTRA_DIST += tests/library/binding.py

include tests/library/tools.mk
