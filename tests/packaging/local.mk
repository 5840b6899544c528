python_tests += \
	tests/packaging/test_completion.py \
	tests/packaging/test_manual.py
installed_tests += tests/packaging/test_examples.py

# The manual's programs are built as the library was, so that they link with a sanitized one too.
AM_TESTS_ENVIRONMENT += \
	GPUVEC_CC='$(CC) $(WARN_CFLAGS) $(CFLAGS) $(LDFLAGS)'; \
	GPUVEC_NVCC='$(NVCC) $(NVCCFLAGS)'; \
	export GPUVEC_CC GPUVEC_NVCC;
