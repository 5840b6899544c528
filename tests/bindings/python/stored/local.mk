installed_tests += tests/bindings/python/stored/test_stored.py
EXTRA_DIST += \
	tests/bindings/python/stored/0.2 \
	tests/bindings/python/stored/0.3 \
	tests/bindings/python/stored/0.4 \
	tests/bindings/python/stored/store.py \
	tests/bindings/python/stored/stored_cases.py
