python_tests += tests/bindings/python/core/test_package.py
installed_tests += tests/bindings/python/core/test_core.py
EXTRA_DIST += \
	tests/bindings/python/core/array_cases.py \
	tests/bindings/python/core/cupy_cases.py \
	tests/bindings/python/core/dictionary_cases.py \
	tests/bindings/python/core/exchange_cases.py \
	tests/bindings/python/core/frameworks.py \
	tests/bindings/python/core/interrupt_cases.py \
	tests/bindings/python/core/jax_cases.py \
	tests/bindings/python/core/numpy_cases.py \
	tests/bindings/python/core/sharing_cases.py \
	tests/bindings/python/core/torch_cases.py \
	tests/bindings/python/core/transfers.py
