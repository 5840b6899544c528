# Suspending, spilling, the cache and compression, on the same three targets as tests/library.
memory_cases = \
	tests/memory/cache.c \
	tests/memory/cases.c \
	tests/memory/cases.h \
	tests/memory/sleep.c \
	tests/memory/spill.c
memory_driver_cases = tests/memory/driver.c tests/memory/shortage.c

if HAVE_CHECK
check_PROGRAMS += tests/memory/check-cpu
TESTS += tests/memory/check-cpu
tool_tests += tests/memory/check-cpu
tests_memory_check_cpu_SOURCES = $(memory_cases) tests/memory/check-cpu.c
tests_memory_check_cpu_CPPFLAGS = $(check_cppflags)
tests_memory_check_cpu_LDADD = $(check_ldadd)

if HAVE_CUDA
check_PROGRAMS += tests/memory/check-fake tests/memory/check-gpu
TESTS += tests/memory/check-fake tests/memory/check-gpu
tool_tests += tests/memory/check-fake
tests_memory_check_fake_SOURCES = $(memory_cases) tests/memory/check-fake.c $(memory_driver_cases)
tests_memory_check_fake_CPPFLAGS = $(check_cppflags)
tests_memory_check_fake_LDADD = $(check_ldadd) tests/fake/libcuda.la
tests_memory_check_fake_LDFLAGS = -no-install -Wl,--disable-new-dtags
tests_memory_check_gpu_SOURCES = $(memory_cases) tests/memory/check-gpu.c $(memory_driver_cases)
tests_memory_check_gpu_CPPFLAGS = $(check_cppflags)
tests_memory_check_gpu_LDADD = $(check_ldadd)
endif
endif
