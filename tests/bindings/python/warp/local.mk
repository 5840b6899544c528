installed_tests += tests/bindings/python/warp/test_warp.py
EXTRA_DIST += \
	tests/bindings/python/warp/private_cases.py \
	tests/bindings/python/warp/warp_cases.py \
	tests/bindings/python/warp/warp_tables.py
