# These tests see gpuvec as a user does: installed, and found through pkg-config.
interop_tests = \
	tests/interop/test_cuda.py \
	tests/interop/test_cxx.py \
	tests/interop/test_headers.py \
	tests/interop/test_host.py \
	tests/interop/test_python.py
python_tests += $(interop_tests)

EXTRA_DIST += \
	tests/interop/bench.py \
	tests/interop/calls.f90 \
	tests/interop/conftest.py \
	tests/interop/expect.hpp \
	tests/interop/frameworks.py \
	tests/interop/numpy_cases.py \
	tests/interop/quiet-steps.c \
	tests/interop/sink.cu \
	tests/interop/thrust.cu \
	tests/interop/transfers.c \
	tests/interop/transfers.py \
	tests/interop/vector.cpp

interop_stage = tests/interop/stage
interop_logs = $(interop_tests:.py=.log)
$(interop_logs): stage-interop
stage-interop:
	$(AM_V_GEN)rm -rf $(interop_stage) && $(MKDIR_P) $(interop_stage) && \
	    $(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/$(interop_stage)' \
	        >$(interop_stage)/log 2>&1 || { cat $(interop_stage)/log; exit 1; }

clean-local: clean-interop
clean-interop:
	rm -rf $(interop_stage)

# Needs PyTorch in $(PYTHON), transformers for the decoding rows, and a GPU with 72 GiB free.
staged_python = PYTHONPATH='$(interop_stage)$(pkgdatadir)' PYTHONDONTWRITEBYTECODE=1 \
	LD_LIBRARY_PATH='$(interop_stage)$(libdir)'"$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" $(PYTHON)
bench-pytorch: stage-interop
	$(staged_python) $(srcdir)/tests/interop/bench.py
	for name in bench bench_dictionary bench_training bench_decoding; do \
	    $(staged_python) $(srcdir)/tests/python/$$name.py || exit; done
	! $(PYTHON) -c 'import warp' || $(staged_python) $(srcdir)/tests/python/bench_warp.py

.PHONY: bench-pytorch clean-interop stage-interop
