# The library's tests under sanitizers and gcov. Each needs its own flags, so each gets a tree of
# its own inside this one, configured alike, with a copy of the kernels.
tool_trees = tree-asan tree-tsan tree-coverage
tool_tests = tests/lib/check-cpu
if HAVE_CUDA
tool_tests += tests/lib/check-fake
tool_kernels = $(fatbin)
endif

# Given $$tree and $$flags, runs the tests there.
test_in_tree = \
	if test ! -f $$tree/Makefile; then \
	    $(MKDIR_P) $$tree/lib/cuda && options=`./config.status --config` && \
	    (cd $$tree && eval "'$(abs_srcdir)/configure' $$options -q 'CFLAGS=-g $$flags'"); \
	fi && \
	for file in $(tool_kernels); do cp $$file $$tree/$$file || exit; done && \
	$(MAKE) -C $$tree $(tool_tests) && \
	$(MAKE) -C $$tree check-TESTS TESTS='$(tool_tests)' check_PROGRAMS= VERBOSE=1

check-asan: $(tool_kernels)
	+@tree=tree-asan flags='-O1 -fsanitize=address,undefined -fno-sanitize-recover=all'; \
	export CK_EXCLUDE_TAGS=alone; $(test_in_tree)

check-tsan: $(tool_kernels)
	+@tree=tree-tsan flags='-O1 -fsanitize=thread'; \
	export CK_INCLUDE_TAGS=threads TSAN_OPTIONS=halt_on_error=1; $(test_in_tree)

# Threads would lose counts without atomic updates. Those are slow, so only lib/ gets counters.
coverage_flags = --coverage -fprofile-update=prefer-atomic -fprofile-filter-files=/lib/
coverage: $(tool_kernels)
	@test ! -d tree-coverage || find tree-coverage -name '*.gcda' -delete
	+@tree=tree-coverage flags='-O1 -fno-inline $(coverage_flags)'; $(test_in_tree)
	top=`cd $(srcdir) && pwd` && cd tree-coverage && \
	    gcovr --root "$$top" --filter "$$top/lib/" --fail-under-line 95 lib

if HAVE_CUDA
gpu_tests = tests/lib/check-gpu tests/lib/push/check-push
check-compute-sanitizer: $(gpu_tests)
	$(SHELL) $(srcdir)/tests/support/compute-sanitizer.sh $(gpu_tests)
endif

clean-local: clean-tool-trees
clean-tool-trees:
	rm -rf $(tool_trees)

.PHONY: check-asan check-compute-sanitizer check-tsan clean-tool-trees coverage
EXTRA_DIST += tests/support/compute-sanitizer.sh
