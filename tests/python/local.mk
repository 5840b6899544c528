python_tests += tests/python/test_package.py

# tests/interop/test_python.py runs these cases against an installed copy, once for each target.
EXTRA_DIST += \
	tests/python/architecture_cases.py \
	tests/python/array_cases.py \
	tests/python/attention_cases.py \
	tests/python/bench.py \
	tests/python/bench_decoding.py \
	tests/python/bench_dictionary.py \
	tests/python/bench_training.py \
	tests/python/bench_warp.py \
	tests/python/cache_cases.py \
	tests/python/cupy_cases.py \
	tests/python/decoding.py \
	tests/python/dictionary_cases.py \
	tests/python/embedding_cases.py \
	tests/python/exchange_cases.py \
	tests/python/interrupt_cases.py \
	tests/python/jax_cases.py \
	tests/python/parameters_cases.py \
	tests/python/sharing_cases.py \
	tests/python/support.py \
	tests/python/torch_cases.py \
	tests/python/warp_cases.py \
	tests/python/warp_tables.py
