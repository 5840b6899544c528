lib_LTLIBRARIES = lib/libgpuvec.la
top_headers = lib/include/gpuvec.h lib/include/gpuvec.cuh
inner_headers = \
	lib/include/gpuvec/claim.cuh \
	lib/include/gpuvec/dict.h \
	lib/include/gpuvec/embedding.h \
	lib/include/gpuvec/hash.h \
	lib/include/gpuvec/insert.cuh \
	lib/include/gpuvec/order.cuh \
	lib/include/gpuvec/ptx.cuh \
	lib/include/gpuvec/search.cuh \
	lib/include/gpuvec/sink.h
include_HEADERS = $(top_headers)
pkginclude_HEADERS = $(inner_headers)
public_headers = $(include_HEADERS) $(pkginclude_HEADERS)
pkgconfig_DATA = lib/gpuvec.pc

dist_man3_MANS += man/gpuvec_destroy_async.3 man/gpuvec_options_set_spill.3 man/gpuvec_suspend.3

# Tests link this copy, so that nothing is exported for their sake.
noinst_LTLIBRARIES += lib/libinternal.la
lib_libinternal_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) -DGV_FATBIN='"$(fatbin)"'
lib_libinternal_la_CFLAGS = $(AM_CFLAGS) $(SIMD_CFLAGS)
lib_libinternal_la_LIBADD = -lm
lib_libinternal_la_SOURCES = \
	lib/backend.h \
	lib/clock.h \
	lib/device.c \
	lib/device.h \
	lib/error.c \
	lib/error.h \
	lib/facts.h \
	lib/gpuvec-private.h \
	lib/half.h \
	lib/host.c \
	lib/host.h \
	lib/parallel.c \
	lib/parallel.h \
	lib/registry.c \
	lib/sizes.h \
	lib/streams.c \
	lib/transpose.h \
	lib/types.h \
	lib/array/array.c \
	lib/array/array.h \
	lib/array/contents.c \
	lib/array/growth.c \
	lib/array/growth.h \
	lib/array/life.c \
	lib/array/mark.c \
	lib/array/mark.h \
	lib/array/options.c \
	lib/array/options.h \
	lib/array/state.c \
	lib/memory/cache.c \
	lib/memory/cache.h \
	lib/memory/lend.c \
	lib/memory/range.c \
	lib/memory/range.h \
	lib/memory/reaper.c \
	lib/memory/reaper.h \
	lib/memory/reclaim.c \
	lib/memory/reclaim.h \
	lib/memory/replace.c \
	lib/storage/mapped.c \
	lib/storage/mapped.h \
	lib/storage/moving.c \
	lib/storage/place.c \
	lib/storage/sleep.c \
	lib/storage/storage.h \
	lib/cpu/copy.c \
	lib/cpu/cpu.h \
	lib/cpu/device.c \
	lib/cpu/mapping.c \
	lib/cpu/memory.c \
	lib/probe/cpu.c \
	lib/probe/pattern.h \
	lib/probe/probe.c \
	lib/probe/probe.h \
	lib/probe/table.h

# nodelete: the driver's threads and our fork handlers outlive a dlclose().
lib_libgpuvec_la_SOURCES =
lib_libgpuvec_la_LIBADD = lib/libinternal.la
lib_libgpuvec_la_LDFLAGS = -version-info 3:0:3 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/lib/libgpuvec.map
EXTRA_lib_libgpuvec_la_DEPENDENCIES = lib/libgpuvec.map

kernel_sources = \
	lib/probe/kernels/arguments.h \
	lib/probe/kernels/classic.cuh \
	lib/probe/kernels/kernels.cu \
	lib/probe/kernels/pattern.cuh \
	lib/probe/kernels/shared.cuh \
	lib/probe/kernels/staged.cuh
kernel_headers = $(top_headers) $(inner_headers) lib/backend.h lib/facts.h \
	lib/gpuvec-private.h lib/ops/ops.h lib/probe/pattern.h lib/probe/probe.h lib/types.h
fatbin = lib/cuda/kernels.fatbin
fatbin_object = lib/cuda/libinternal_la-fatbin.lo

EXTRA_DIST += lib/libgpuvec.map $(kernel_sources)
CLEANFILES += $(fatbin)

AM_V_NVCC = $(AM_V_NVCC_@AM_V@)
AM_V_NVCC_ = $(AM_V_NVCC_@AM_DEFAULT_V@)
AM_V_NVCC_0 = @echo "  NVCC    " $@;
nvcc = $(NVCC) -std=c++17 -O3 -Wno-deprecated-gpu-targets -I$(srcdir)/lib -I$(srcdir)/lib/include \
	$(NVCCFLAGS)

# For tests, examples and benchmarks. Automake tracks no headers for them, hence the list.
.cu.o:
	$(AM_V_NVCC)$(nvcc) $(CUDA_TEST_GENCODE) --extended-lambda -Xcompiler -fPIC \
		-I$(srcdir)/bindings/cxx -I$(srcdir)/src -c $< -o $@

# nvcc hashes its input's path into symbol names. An empty input keeps the build reproducible.
compile_kernels = $(nvcc) --threads 0 -fatbin -Xfatbin -compress-all $(CUDA_GENCODE) \
	-x cu -include $(srcdir)/lib/probe/kernels/kernels.cu /dev/null

include lib/dict/local.mk
include lib/embedding/local.mk
include lib/ops/local.mk
include lib/push/local.mk
include lib/share/local.mk

if HAVE_CUDA
lib_libinternal_la_SOURCES += \
	lib/cuda/context.c \
	lib/cuda/copy.c \
	lib/cuda/device.c \
	lib/cuda/driver.c \
	lib/cuda/driver.h \
	lib/cuda/facts.c \
	lib/cuda/fatbin.c \
	lib/cuda/fill.c \
	lib/cuda/gpu.h \
	lib/cuda/graphs.c \
	lib/cuda/mapping.c \
	lib/cuda/memory.c \
	lib/cuda/module.c \
	lib/cuda/stages.c \
	lib/cuda/streams.c \
	lib/probe/cuda.c

$(fatbin): $(kernel_sources) $(kernel_headers) config.h
	$(AM_V_NVCC)$(MKDIR_P) lib/cuda && $(compile_kernels) -o $@

# The compiler's dependency files miss .incbin.
$(fatbin_object): $(fatbin)
else
lib_libinternal_la_SOURCES += lib/cuda/absent.c
endif
