installed_tests += tests/bindings/python/torch/test_torch.py
EXTRA_DIST += \
	tests/bindings/python/torch/embedding_cases.py \
	tests/bindings/python/torch/gsplat_cases.py \
	tests/bindings/python/torch/memory_cases.py \
	tests/bindings/python/torch/model_cases.py \
	tests/bindings/python/torch/optimizer_cases.py \
	tests/bindings/python/torch/oracles.py \
	tests/bindings/python/torch/parameters_cases.py \
	tests/bindings/python/torch/private_cases.py \
	tests/bindings/python/torch/ranks_cases.py \
	tests/bindings/python/torch/shortages.py \
	tests/bindings/python/torch/torch_cases.py \
	tests/bindings/python/torch/workspace_cases.py
