python_tests += \
	tests/files/test_binary.py \
	tests/files/test_output.py \
	tests/files/test_results.py \
	tests/files/test_streams.py \
	tests/files/test_text.py

EXTRA_DIST += tests/files/arrays.py
