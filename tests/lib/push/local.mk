# The cases of pushing run on a GPU in check-push, and on the host's threads in check-shims.
EXTRA_DIST += tests/lib/push/test_headers.py tests/lib/push/test_push.py

bench_sources += \
	tests/bench/columns.cu \
	tests/bench/lines.cu \
	tests/bench/many.cu \
	tests/bench/push-company.cu \
	tests/bench/rounds.cu
EXTRA_DIST += tests/bench/filter.cuh
filter_objects = tests/bench/push.$(OBJEXT) tests/bench/push-company.$(OBJEXT)
$(filter_objects): tests/bench/filter.cuh

push_kernel_headers = tests/lib/dict/insertions.cuh tests/lib/push/kernels.cuh tests/lib/push/kernels.h
shim_headers = \
	tests/lib/push/shims/builtins.h \
	tests/lib/push/shims/calls.h \
	tests/lib/push/shims/multiprocessor.h \
	tests/lib/push/shims/threads.h
EXTRA_DIST += $(push_kernel_headers) $(shim_headers) tests/lib/push/shims/launch.cpp

if HAVE_CUDA
if HAVE_PYTEST
TESTS += tests/lib/push/test_headers.py tests/lib/push/test_push.py
endif

stalled_ldflags = -Wl,--wrap=gv_channel_serve
check_PROGRAMS += tests/lib/push/stalled-bfs tests/lib/push/stalled-pairs
tests_lib_push_stalled_bfs_SOURCES = examples/bfs.cu tests/lib/push/stall.c
tests_lib_push_stalled_bfs_LDFLAGS = $(stalled_ldflags)
tests_lib_push_stalled_bfs_LDADD = lib/libinternal.la $(CUDART_LIBS)
tests_lib_push_stalled_pairs_SOURCES = examples/pairs.cu tests/lib/push/stall.c
tests_lib_push_stalled_pairs_LDFLAGS = $(stalled_ldflags)
tests_lib_push_stalled_pairs_LDADD = lib/libinternal.la $(CUDART_LIBS)

if HAVE_CHECK
check_LTLIBRARIES += tests/lib/push/libcases.la
tests_lib_push_libcases_la_CPPFLAGS = $(check_cppflags)
tests_lib_push_libcases_la_SOURCES = \
	tests/lib/push/calls.c \
	tests/lib/dict/insertions.c \
	tests/lib/push/order.c \
	tests/lib/push/refusals.c \
	tests/lib/push/rounds.c \
	tests/lib/push/rounds.h \
	tests/lib/push/truncation.c

check_PROGRAMS += tests/lib/push/check-push tests/lib/push/check-shims
TESTS += tests/lib/push/check-push tests/lib/push/check-shims
tests_lib_push_check_push_SOURCES = \
	tests/lib/push/check-push.c \
	tests/lib/push/graph.cu \
	tests/lib/push/launch.cu
tests_lib_push_check_push_CPPFLAGS = $(check_cppflags)
tests_lib_push_check_push_LDADD = tests/lib/push/libcases.la $(check_ldadd) $(CUDART_LIBS)

push_objects = tests/lib/push/graph.$(OBJEXT) tests/lib/push/launch.$(OBJEXT)
$(push_objects): $(public_headers) $(push_kernel_headers)

# By the C compiler and with its flags, so that the sanitizers reach it. It needs no C++ runtime.
shim_object = tests/lib/push/shims/launch.o
CLEANFILES += $(shim_object)
$(shim_object): tests/lib/push/shims/launch.cpp $(public_headers) $(push_kernel_headers) $(shim_headers)
	$(AM_V_CC)$(MKDIR_P) tests/lib/push/shims && $(CC) -x c++ -std=c++17 -fno-exceptions -fno-rtti -fPIC \
		-fno-strict-aliasing -I$(srcdir)/lib -I$(srcdir)/lib/include $(CFLAGS) \
		-c $(srcdir)/tests/lib/push/shims/launch.cpp -o $@

check_LTLIBRARIES += tests/lib/push/shims/libthreads.la
tests_lib_push_shims_libthreads_la_SOURCES = tests/lib/push/shims/threads.c
shims = $(shim_object) tests/lib/push/shims/libthreads.la

tests_lib_push_check_shims_SOURCES = tests/lib/push/check-shims.c
tests_lib_push_check_shims_CPPFLAGS = $(check_cppflags)
tests_lib_push_check_shims_LDADD = tests/lib/push/libcases.la $(shims) $(check_ldadd)
tests_lib_check_fake_LDADD += $(shims)
tool_tests += tests/lib/push/check-shims
endif
endif
