# The cases of pushing run on a GPU in check-push, and on the host's threads in check-shims.
EXTRA_DIST += tests/push/test_headers.py tests/push/test_push.py

bench_sources += \
	tests/bench/columns.cu \
	tests/bench/lines.cu \
	tests/bench/many.cu \
	tests/bench/push-company.cu \
	tests/bench/rounds.cu
EXTRA_DIST += tests/bench/filter.cuh
filter_objects = tests/bench/push.$(OBJEXT) tests/bench/push-company.$(OBJEXT)
$(filter_objects): tests/bench/filter.cuh

push_kernel_headers = tests/push/insertions.cuh tests/push/kernels.cuh tests/push/kernels.h
shim_headers = \
	tests/push/shims/builtins.h \
	tests/push/shims/calls.h \
	tests/push/shims/multiprocessor.h \
	tests/push/shims/threads.h
old_headers = tests/push/v0.1/gpuvec.cuh tests/push/v0.1/gpuvec-sink.h
EXTRA_DIST += $(push_kernel_headers) $(shim_headers) $(old_headers) tests/push/shims/launch.cpp

if HAVE_CUDA
if HAVE_PYTEST
TESTS += tests/push/test_headers.py tests/push/test_push.py
endif

stalled_ldflags = -Wl,--wrap=gv_channel_serve
check_PROGRAMS += tests/push/stalled-bfs tests/push/stalled-pairs
tests_push_stalled_bfs_SOURCES = examples/bfs.cu tests/push/stall.c
tests_push_stalled_bfs_LDFLAGS = $(stalled_ldflags)
tests_push_stalled_bfs_LDADD = lib/libinternal.la $(CUDART_LIBS)
tests_push_stalled_pairs_SOURCES = examples/pairs.cu tests/push/stall.c
tests_push_stalled_pairs_LDFLAGS = $(stalled_ldflags)
tests_push_stalled_pairs_LDADD = lib/libinternal.la $(CUDART_LIBS)

if HAVE_CHECK
check_LTLIBRARIES += tests/push/libcases.la
tests_push_libcases_la_CPPFLAGS = $(check_cppflags)
tests_push_libcases_la_SOURCES = \
	tests/push/calls.c \
	tests/push/insertions.c \
	tests/push/order.c \
	tests/push/refusals.c \
	tests/push/rounds.c \
	tests/push/rounds.h \
	tests/push/truncation.c

check_PROGRAMS += tests/push/check-push tests/push/check-shims
TESTS += tests/push/check-push tests/push/check-shims
tests_push_check_push_SOURCES = \
	tests/push/check-push.c \
	tests/push/graph.cu \
	tests/push/launch-old.cu \
	tests/push/launch.cu
tests_push_check_push_CPPFLAGS = $(check_cppflags)
tests_push_check_push_LDADD = tests/push/libcases.la $(check_ldadd) $(CUDART_LIBS)

push_objects = tests/push/graph.$(OBJEXT) tests/push/launch-old.$(OBJEXT) tests/push/launch.$(OBJEXT)
$(push_objects): $(public_headers) $(push_kernel_headers) $(old_headers)

# By the C compiler and with its flags, so that the sanitizers reach it. It needs no C++ runtime.
shim_object = tests/push/shims/launch.o
CLEANFILES += $(shim_object)
$(shim_object): tests/push/shims/launch.cpp $(public_headers) $(push_kernel_headers) $(shim_headers)
	$(AM_V_CC)$(MKDIR_P) tests/push/shims && $(CC) -x c++ -std=c++17 -fno-exceptions -fno-rtti -fPIC \
		-fno-strict-aliasing -I$(srcdir)/lib -I$(srcdir)/lib/include $(CFLAGS) \
		-c $(srcdir)/tests/push/shims/launch.cpp -o $@

check_LTLIBRARIES += tests/push/shims/libthreads.la
tests_push_shims_libthreads_la_SOURCES = tests/push/shims/threads.c
shims = $(shim_object) tests/push/shims/libthreads.la

tests_push_check_shims_SOURCES = tests/push/check-shims.c
tests_push_check_shims_CPPFLAGS = $(check_cppflags)
tests_push_check_shims_LDADD = tests/push/libcases.la $(shims) $(check_ldadd)
tests_library_check_fake_LDADD += $(shims)
tool_tests += tests/push/check-shims
endif
endif
