python_tests += \
	tests/src/commands/test_check.py \
	tests/src/commands/test_command_faults.py \
	tests/src/commands/test_exercises.py \
	tests/src/commands/test_fleets.py \
	tests/src/commands/test_health.py \
	tests/src/commands/test_layers.py \
	tests/src/commands/test_no_memory.py \
	tests/src/commands/test_slurm.py \
	tests/src/commands/test_spill.py \
	tests/src/commands/test_steps.py

# Without -rpath libtool would make no shared object of it.
check_LTLIBRARIES += tests/src/commands/no-memory.la
tests_src_commands_no_memory_la_LDFLAGS = -module -avoid-version -rpath /nowhere

if HAVE_CUDA
check_LTLIBRARIES += tests/src/commands/libnvidia-ml.la
tests_src_commands_libnvidia_ml_la_SOURCES = tests/src/commands/nvml.c
tests_src_commands_libnvidia_ml_la_LDFLAGS = -rpath /nowhere -version-info 1

# The library again, with kernels that store one bit wrongly. Tests preload it; it is not installed.
check_LTLIBRARIES += tests/src/commands/libgpuvec.la
tests_src_commands_libgpuvec_la_SOURCES = tests/src/commands/faulty.c
tests_src_commands_libgpuvec_la_LIBADD = lib/libinternal.la
tests_src_commands_libgpuvec_la_LDFLAGS = -rpath /nowhere $(lib_libgpuvec_la_LDFLAGS) -Wl,--wrap=gv_fatbin

faulty_fatbin = tests/src/commands/faulty.fatbin
faulty_object = tests/src/commands/faulty.lo
CLEANFILES += $(faulty_fatbin)
$(faulty_object): $(faulty_fatbin)
$(faulty_fatbin): $(kernel_sources) $(kernel_headers) tests/src/commands/faulty.cuh
	$(AM_V_NVCC)$(MKDIR_P) tests/src/commands && $(nvcc) $(CUDA_TEST_GENCODE) -fatbin -o $@ \
		-include $(srcdir)/tests/src/commands/faulty.cuh $(srcdir)/lib/probe/kernels/kernels.cu
endif
EXTRA_DIST += tests/src/commands/faulty.cuh tests/src/commands/nodes.py
