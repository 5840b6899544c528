# Embedding tables, with their part of each back end.
lib_libinternal_la_SOURCES += \
	lib/embedding/batch.c \
	lib/embedding/choose.c \
	lib/embedding/embedding.h \
	lib/embedding/formulas.h \
	lib/embedding/life.c \
	lib/embedding/lookup.c \
	lib/embedding/remote.c \
	lib/embedding/rows.c \
	lib/embedding/session.c \
	lib/embedding/step.c \
	lib/embedding/work.h \
	lib/cpu/embedding/embedding.h \
	lib/cpu/embedding/lookup.c \
	lib/cpu/embedding/route.c \
	lib/cpu/embedding/rows.c \
	lib/cpu/embedding/step.c

kernel_sources += \
	lib/cuda/kernels/embedding/arguments.h \
	lib/cuda/kernels/embedding/bags.cuh \
	lib/cuda/kernels/embedding/lookup.cuh \
	lib/cuda/kernels/embedding/quads.cuh \
	lib/cuda/kernels/embedding/route.cuh \
	lib/cuda/kernels/embedding/rows.cuh \
	lib/cuda/kernels/embedding/search.cuh \
	lib/cuda/kernels/embedding/sort.cuh \
	lib/cuda/kernels/embedding/sums.cuh \
	lib/cuda/kernels/embedding/terms.cuh
kernel_headers += lib/embedding/formulas.h lib/embedding/work.h

dist_man3_MANS += \
	man/gpuvec_embedding_create.3 \
	man/gpuvec_embedding_insert.3 \
	man/gpuvec_embedding_read.3
dist_man7_MANS += man/gpuvec-embedding.7
EXTRA_DIST += docs/python-collection.md docs/python-ranks.md

if HAVE_CUDA
lib_libinternal_la_SOURCES += \
	lib/cuda/embedding/embedding.h \
	lib/cuda/embedding/lookup.c \
	lib/cuda/embedding/route.c \
	lib/cuda/embedding/rows.c \
	lib/cuda/embedding/step.c
endif
