# Suspending, spilling, the cache and compression, on the same three targets as tests/library.
memory_cases = \
	tests/lib/memory/cache.c \
	tests/lib/memory/cases.c \
	tests/lib/memory/cases.h \
	tests/lib/memory/sleep.c \
	tests/lib/memory/spill.c
memory_driver_cases = tests/lib/memory/driver.c tests/lib/memory/shortage.c

if HAVE_CHECK
check_PROGRAMS += tests/lib/memory/check-cpu
TESTS += tests/lib/memory/check-cpu
tool_tests += tests/lib/memory/check-cpu
tests_lib_memory_check_cpu_SOURCES = $(memory_cases) tests/lib/memory/check-cpu.c
tests_lib_memory_check_cpu_CPPFLAGS = $(check_cppflags)
tests_lib_memory_check_cpu_LDADD = $(check_ldadd)

if HAVE_CUDA
check_PROGRAMS += tests/lib/memory/check-fake tests/lib/memory/check-gpu
TESTS += tests/lib/memory/check-fake tests/lib/memory/check-gpu
tool_tests += tests/lib/memory/check-fake
tests_lib_memory_check_fake_SOURCES = $(memory_cases) tests/lib/memory/check-fake.c $(memory_driver_cases)
tests_lib_memory_check_fake_CPPFLAGS = $(check_cppflags)
tests_lib_memory_check_fake_LDADD = $(check_ldadd) tests/support/fake/libcuda.la
tests_lib_memory_check_fake_LDFLAGS = -no-install -Wl,--disable-new-dtags
tests_lib_memory_check_gpu_SOURCES = $(memory_cases) tests/lib/memory/check-gpu.c $(memory_driver_cases)
tests_lib_memory_check_gpu_CPPFLAGS = $(check_cppflags)
tests_lib_memory_check_gpu_LDADD = $(check_ldadd)
endif
endif
