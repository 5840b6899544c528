# Tests that need a GPU skip without one; GPUVEC_REQUIRE_GPU=1 makes them fail instead.
# Everything that a test needs from the build reaches it through these variables.
AM_TESTS_ENVIRONMENT = \
	PATH='$(abs_builddir)/src':"$$PATH"; \
	GPUVEC_SRCDIR='$(abs_srcdir)'; \
	GPUVEC_BUILDDIR='$(abs_builddir)'; \
	GPUVEC_CUDART_LIBS='$(CUDART_LIBS)'; \
	PYTHONDONTWRITEBYTECODE=1; \
	export PATH GPUVEC_SRCDIR GPUVEC_BUILDDIR GPUVEC_CUDART_LIBS PYTHONDONTWRITEBYTECODE;

TEST_EXTENSIONS = .py .sh
PY_LOG_COMPILER = $(PYTHON) -m pytest -q -rs -p no:cacheprovider
SH_LOG_COMPILER = $(SHELL)

# Each folder adds its Python tests here.
python_tests =
EXTRA_DIST += $(python_tests) tests/conftest.py tests/support/installed.py tests/support/support.py
if HAVE_PYTEST
TESTS += $(python_tests)
endif

# A run that left out half the suite must not look like a pass.
check-local:
if !HAVE_CHECK
	@echo 'make check needs Check: install it and configure again' >&2; exit 1
endif
if !HAVE_PYTEST
	@echo 'make check needs NumPy and pytest: install them and configure again' >&2; exit 1
endif

# The tests that see gpuvec as a user does: installed, and found through pkg-config.
installed_tests =
python_tests += $(installed_tests)
stage = tests/stage
installed_logs = $(installed_tests:.py=.log)
$(installed_logs): stage
stage:
	$(AM_V_GEN)rm -rf $(stage) && $(MKDIR_P) $(stage) && \
	    $(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/$(stage)' \
	        >$(stage)/log 2>&1 || { cat $(stage)/log; exit 1; }

clean-local: clean-stage
clean-stage:
	rm -rf $(stage)
.PHONY: clean-stage stage

include tests/lib/local.mk
include tests/src/commands/local.mk
include tests/src/files/local.mk
include tests/lib/push/local.mk
include tests/lib/ops/local.mk
include tests/lib/share/local.mk
include tests/lib/memory/local.mk
include tests/lib/embedding/local.mk
include tests/bindings/cxx/local.mk
include tests/bindings/fortran/local.mk
include tests/bindings/python/core/local.mk
include tests/bindings/python/stored/local.mk
include tests/bindings/python/torch/local.mk
include tests/bindings/python/transformers/local.mk
include tests/bindings/python/warp/local.mk
include tests/examples/local.mk
include tests/fuzz/local.mk
include tests/bench/local.mk
