# Installed as sources, with the documentation. The tests build and run them.
examplesdir = $(docdir)/examples
dist_examples_DATA = \
	examples/bfs.cu \
	examples/example.h \
	examples/pairs.cu \
	examples/pairs.cuh

if HAVE_CUDA
check_PROGRAMS += examples/bfs examples/pairs
examples_bfs_SOURCES = examples/bfs.cu
examples_bfs_LDADD = lib/libgpuvec.la $(CUDART_LIBS)
examples_pairs_SOURCES = examples/pairs.cu
examples_pairs_LDADD = lib/libgpuvec.la $(CUDART_LIBS)

example_objects = examples/bfs.$(OBJEXT) examples/pairs.$(OBJEXT)
$(example_objects): $(include_HEADERS) examples/example.h examples/pairs.cuh
endif
