# Embedding tables, on the CPU, on the fake driver and on a GPU.
embedding_ldadd = tests/lib/embedding/libtables.la $(check_ldadd)

if HAVE_CHECK
check_LTLIBRARIES += tests/lib/embedding/libtables.la
tests_lib_embedding_libtables_la_CPPFLAGS = $(check_cppflags)
tests_lib_embedding_libtables_la_SOURCES = \
	tests/lib/embedding/cases.c \
	tests/lib/embedding/model.c \
	tests/lib/embedding/sweep.c \
	tests/lib/embedding/tables.c \
	tests/lib/embedding/tables.h \
	tests/lib/embedding/threads.c

check_PROGRAMS += tests/lib/embedding/check-cpu
TESTS += tests/lib/embedding/check-cpu
tool_tests += tests/lib/embedding/check-cpu
tests_lib_embedding_check_cpu_SOURCES = tests/lib/embedding/check-cpu.c
tests_lib_embedding_check_cpu_CPPFLAGS = $(check_cppflags)
tests_lib_embedding_check_cpu_LDADD = $(embedding_ldadd)
tests_lib_embedding_check_cpu_LDFLAGS = $(wraps)

if HAVE_CUDA
check_PROGRAMS += tests/lib/embedding/check-fake tests/lib/embedding/check-gpu
TESTS += tests/lib/embedding/check-fake tests/lib/embedding/check-gpu
tool_tests += tests/lib/embedding/check-fake
gpu_tests += tests/lib/embedding/check-gpu
tests_lib_embedding_check_fake_SOURCES = tests/lib/embedding/check-fake.c
tests_lib_embedding_check_fake_CPPFLAGS = $(check_cppflags)
tests_lib_embedding_check_fake_LDADD = $(embedding_ldadd) tests/support/fake/libcuda.la
tests_lib_embedding_check_fake_LDFLAGS = $(wraps) -no-install -Wl,--disable-new-dtags
tests_lib_embedding_check_gpu_SOURCES = tests/lib/embedding/check-gpu.c
tests_lib_embedding_check_gpu_CPPFLAGS = $(check_cppflags)
tests_lib_embedding_check_gpu_LDADD = $(embedding_ldadd)
endif
endif

# Their cases in Python
EXTRA_DIST += \
	tests/bindings/python/torch/collection_cases.py \
	tests/bindings/python/torch/collection_gpu_cases.py \
	tests/bindings/python/torch/collection_jobs.py \
	tests/bindings/python/torch/collection_model_cases.py \
	tests/bindings/python/torch/collection_ranks_cases.py \
	tests/bindings/python/torch/collection_saving_cases.py \
	tests/bindings/python/torch/collection_twin.py
