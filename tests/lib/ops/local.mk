# Selecting and erasing. The same cases run on the CPU, on the fake driver and on a real GPU.
bench_sources += tests/bench/select.cu

if HAVE_CHECK
check_LTLIBRARIES += tests/lib/ops/libcases.la
tests_lib_ops_libcases_la_CPPFLAGS = $(check_cppflags)
tests_lib_ops_libcases_la_SOURCES = \
	tests/lib/ops/cases.c \
	tests/lib/ops/cases.h \
	tests/lib/ops/limits.c \
	tests/lib/ops/places.c \
	tests/lib/ops/refusals.c \
	tests/lib/ops/rows.c \
	tests/lib/ops/twin.c
select_ldadd = tests/lib/ops/libcases.la $(check_ldadd)

check_PROGRAMS += tests/lib/ops/check-cpu
TESTS += tests/lib/ops/check-cpu
tool_tests += tests/lib/ops/check-cpu
tests_lib_ops_check_cpu_SOURCES = tests/lib/ops/check-cpu.c
tests_lib_ops_check_cpu_CPPFLAGS = $(check_cppflags)
tests_lib_ops_check_cpu_LDADD = $(select_ldadd)

if HAVE_CUDA
tests_lib_ops_libcases_la_SOURCES += tests/lib/ops/order.c

check_PROGRAMS += tests/lib/ops/check-fake tests/lib/ops/check-gpu
TESTS += tests/lib/ops/check-fake tests/lib/ops/check-gpu
tool_tests += tests/lib/ops/check-fake
gpu_tests += tests/lib/ops/check-gpu
tests_lib_ops_check_fake_SOURCES = tests/lib/ops/check-fake.c
tests_lib_ops_check_fake_CPPFLAGS = $(check_cppflags)
tests_lib_ops_check_fake_LDADD = $(select_ldadd) tests/support/fake/libcuda.la
tests_lib_ops_check_fake_LDFLAGS = -no-install -Wl,--disable-new-dtags
tests_lib_ops_check_gpu_SOURCES = tests/lib/ops/check-gpu.c
tests_lib_ops_check_gpu_CPPFLAGS = $(check_cppflags)
tests_lib_ops_check_gpu_LDADD = $(select_ldadd)
endif
endif
