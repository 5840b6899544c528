installed_tests += tests/bindings/python/transformers/test_transformers.py
EXTRA_DIST += \
	tests/bindings/python/transformers/architecture_cases.py \
	tests/bindings/python/transformers/attention_cases.py \
	tests/bindings/python/transformers/cache_cases.py \
	tests/bindings/python/transformers/decoding.py \
	tests/bindings/python/transformers/kernel_cases.py \
	tests/bindings/python/transformers/private_cases.py \
	tests/bindings/python/transformers/thread_cases.py \
	tests/bindings/python/transformers/tiny.py \
	tests/bindings/python/transformers/vision_cases.py
