# `make bench` times the library beside its peers. docs/performance.md says what it needs, and
# what BENCH and CUCO_FLAGS choose.
bench_sources += \
	tests/bench/add.cu \
	tests/bench/append.cu \
	tests/bench/bench.cu \
	tests/bench/busy.cu \
	tests/bench/contacts.cu \
	tests/bench/cpu.cu \
	tests/bench/dict.cu \
	tests/bench/dict-stream.cu \
	tests/bench/grow.cu \
	tests/bench/managed.cu \
	tests/bench/matrix.cu \
	tests/bench/memory.cu \
	tests/bench/pairs.cu \
	tests/bench/push.cu \
	tests/bench/sleep.cu
EXTRA_DIST += tests/bench/cuco.cuh tests/bench/keys.cuh tests/bench/openmp.c

if HAVE_CUDA
EXTRA_PROGRAMS += tests/bench/bench
CLEANFILES += tests/bench/bench
tests_bench_bench_SOURCES = $(bench_sources) tests/bench/bench.cuh
tests_bench_bench_LDFLAGS = -fopenmp
tests_bench_bench_LDADD = tests/bench/openmp.o $(command_libs) $(CUDART_LIBS) -lcublas

bench_objects = $(bench_sources:.cu=.$(OBJEXT))
$(bench_objects): $(public_headers) tests/bench/bench.cuh examples/contacts.cuh examples/pairs.cuh

tests/bench/dict.o: tests/bench/dict.cu
tests/bench/dict-stream.o: tests/bench/dict-stream.cu
tests/bench/dict.o tests/bench/dict-stream.o: tests/bench/cuco.cuh tests/bench/keys.cuh
	$(AM_V_NVCC)$(nvcc) $(CUDA_TEST_GENCODE) --extended-lambda --expt-relaxed-constexpr \
		$(CUCO_FLAGS) -Xcompiler -fPIC -I$(srcdir)/src -c $(srcdir)/$(@:.o=.cu) -o $@

# By a rule of its own, so that the user's CFLAGS cannot weaken the peer.
tests/bench/openmp.o: tests/bench/openmp.c lib/include/gpuvec.h $(bench_objects)
	$(AM_V_CC)$(CC) -O3 -march=native -fopenmp -fPIC -I$(srcdir)/lib/include -c $(srcdir)/tests/bench/openmp.c -o $@

# Growth varies from one process to the next, so it runs in several.
bench: tests/bench/bench $(bin_PROGRAMS)
	tests/bench/bench $(BENCH)
	test -n '$(BENCH)' || for i in 2 3 4 5; do tests/bench/bench grow || exit; done
	test -n '$(BENCH)' || PATH='$(abs_builddir)/src':"$$PATH" $(PYTHON) $(srcdir)/tests/bench/files.py "$${TMPDIR:-/tmp}"
	test -n '$(BENCH)' || ! $(PYTHON) -c 'import torch' || $(MAKE) $(AM_MAKEFLAGS) bench-pytorch
else
bench:
	@echo 'make bench needs a build with CUDA' >&2; exit 1
endif
.PHONY: bench

EXTRA_DIST += \
	tests/bench/files.py \
	tests/bench/python/bench.py \
	tests/bench/python/bench_accumulating.py \
	tests/bench/python/bench_collection.py \
	tests/bench/python/bench_decoding.py \
	tests/bench/python/bench_dictionary.py \
	tests/bench/python/bench_training.py \
	tests/bench/python/bench_warp.py \
	tests/bench/python/bench_workspace.py

# Needs PyTorch in $(PYTHON), transformers for the decoding rows, and a GPU with 72 GiB free.
staged_python = PYTHONPATH='$(stage)$(pkgdatadir)' PYTHONDONTWRITEBYTECODE=1 \
	LD_LIBRARY_PATH='$(stage)$(libdir)'"$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" $(PYTHON)
bench-pytorch: stage
	for name in bench_accumulating bench bench_dictionary bench_training bench_collection \
	    bench_decoding bench_workspace; do \
	    $(staged_python) $(srcdir)/tests/bench/python/$$name.py || exit; done
	! $(PYTHON) -c 'import warp' || $(staged_python) $(srcdir)/tests/bench/python/bench_warp.py
.PHONY: bench-pytorch
