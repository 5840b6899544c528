# -rpath makes libtool build a shared library, though this one is never installed.
if HAVE_CUDA
check_LTLIBRARIES += tests/support/fake/libcuda.la
tests_support_fake_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_support_fake_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1 -no-undefined \
	-export-symbols-regex '^(cu[A-Z]|fake_)'
tests_support_fake_libcuda_la_LIBADD = -lm
tests_support_fake_libcuda_la_SOURCES = \
	tests/support/fake/allocations.c \
	tests/support/fake/calls.h \
	tests/support/fake/capture.c \
	tests/support/fake/contexts.c \
	tests/support/fake/dict.c \
	tests/support/fake/copies.c \
	tests/support/fake/descriptors.c \
	tests/support/fake/devices.c \
	tests/support/fake/driver.c \
	tests/support/fake/events.c \
	tests/support/fake/fake.h \
	tests/support/fake/handles.c \
	tests/support/fake/interference.c \
	tests/support/fake/internal.h \
	tests/support/fake/kernels.c \
	tests/support/fake/mapping.c \
	tests/support/fake/memory.c \
	tests/support/fake/modules.c \
	tests/support/fake/moves.c \
	tests/support/fake/moves.h \
	tests/support/fake/objects.c \
	tests/support/fake/pointers.c \
	tests/support/fake/settings.c \
	tests/support/fake/streams.c \
	tests/support/reference.c
endif
