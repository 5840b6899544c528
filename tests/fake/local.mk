# -rpath makes libtool build a shared library, though this one is never installed.
if HAVE_CUDA
check_LTLIBRARIES += tests/fake/libcuda.la
tests_fake_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
tests_fake_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1 -no-undefined \
	-export-symbols-regex '^(cu[A-Z]|fake_)'
tests_fake_libcuda_la_LIBADD = -lm
tests_fake_libcuda_la_SOURCES = \
	tests/fake/allocations.c \
	tests/fake/calls.h \
	tests/fake/capture.c \
	tests/fake/contexts.c \
	tests/fake/dict.c \
	tests/fake/copies.c \
	tests/fake/descriptors.c \
	tests/fake/devices.c \
	tests/fake/driver.c \
	tests/fake/events.c \
	tests/fake/fake.h \
	tests/fake/handles.c \
	tests/fake/interference.c \
	tests/fake/internal.h \
	tests/fake/kernels.c \
	tests/fake/mapping.c \
	tests/fake/memory.c \
	tests/fake/modules.c \
	tests/fake/moves.c \
	tests/fake/moves.h \
	tests/fake/objects.c \
	tests/fake/pointers.c \
	tests/fake/settings.c \
	tests/fake/streams.c \
	tests/library/reference.c
endif
