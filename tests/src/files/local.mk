python_tests += \
	tests/src/files/test_binary.py \
	tests/src/files/test_columns.py \
	tests/src/files/test_devices.py \
	tests/src/files/test_gaps.py \
	tests/src/files/test_headers.py \
	tests/src/files/test_layers.py \
	tests/src/files/test_output.py \
	tests/src/files/test_results.py \
	tests/src/files/test_streams.py \
	tests/src/files/test_text.py

EXTRA_DIST += tests/src/files/arrays.py tests/src/files/tables.py

# Without -rpath libtool would make no shared object of it.
check_LTLIBRARIES += tests/src/files/file-system.la
tests_src_files_file_system_la_LDFLAGS = -module -avoid-version -rpath /nowhere
