# The tests build and run them all.
dist_examples_DATA += \
	examples/activations.py \
	examples/bfs.cu \
	examples/contacts.cu \
	examples/contacts.cuh \
	examples/example.cuh \
	examples/example.h \
	examples/graph.cu \
	examples/kv-cache.cu \
	examples/kv-cache.h \
	examples/libraries.cu \
	examples/log-filter.cu \
	examples/pairs.cu \
	examples/pairs.cuh \
	examples/particles.cu \
	examples/primes.cu \
	examples/puzzle.cu \
	examples/ranks.c \
	examples/ratings.c \
	examples/readings.c \
	examples/series.f90 \
	examples/sleeper.c \
	examples/voxels.cu

cmake_exampledir = $(examplesdir)/cmake
dist_cmake_example_DATA = examples/cmake/CMakeLists.txt examples/cmake/squares.cpp

# tests/examples builds the others from an installed copy, as a user would.
if HAVE_CUDA
check_PROGRAMS += examples/bfs examples/pairs
examples_bfs_SOURCES = examples/bfs.cu
examples_bfs_LDADD = lib/libgpuvec.la $(CUDART_LIBS)
examples_pairs_SOURCES = examples/pairs.cu
examples_pairs_LDADD = lib/libgpuvec.la $(CUDART_LIBS)

example_objects = examples/bfs.$(OBJEXT) examples/pairs.$(OBJEXT)
$(example_objects): $(public_headers) examples/example.cuh examples/example.h examples/pairs.cuh
endif
