# The dictionary, with its part of each back end.
lib_libinternal_la_SOURCES += \
	lib/dict/batch.c \
	lib/dict/batch.h \
	lib/dict/dict.h \
	lib/dict/find.c \
	lib/dict/index.c \
	lib/dict/insert.c \
	lib/dict/life.c \
	lib/dict/push.c \
	lib/dict/steps.h \
	lib/dict/work.h \
	lib/cpu/dict.c

kernel_sources += lib/cuda/kernels/dict.cuh
kernel_headers += lib/dict/steps.h lib/dict/work.h

dist_man3_MANS += man/gpuvec_dict_create.3 man/gpuvec_dict_push_begin.3 man/gpuvec_insert.3
