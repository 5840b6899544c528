installed_tests += \
	tests/examples/test_cuda.py \
	tests/examples/test_host.py \
	tests/examples/test_python.py
EXTRA_DIST += \
	tests/examples/quiet-steps.c \
	tests/examples/transfers.c
