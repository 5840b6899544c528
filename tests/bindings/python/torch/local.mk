installed_tests += tests/bindings/python/torch/test_torch.py
EXTRA_DIST += \
	tests/bindings/python/torch/embedding_cases.py \
	tests/bindings/python/torch/parameters_cases.py \
	tests/bindings/python/torch/torch_cases.py \
	tests/bindings/python/torch/workspace_cases.py
