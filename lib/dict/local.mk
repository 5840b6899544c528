# The dictionary, with its part of each back end.
dict_step_headers = \
	lib/dict/steps.h \
	lib/dict/steps/insertion.h \
	lib/dict/steps/keys.h \
	lib/dict/steps/removal.h \
	lib/dict/steps/table.h \
	lib/dict/work.h

lib_libinternal_la_SOURCES += \
	lib/dict/batch.c \
	lib/dict/batch.h \
	lib/dict/capacity.c \
	lib/dict/dict.h \
	lib/dict/find.c \
	lib/dict/index.c \
	lib/dict/insert.c \
	lib/dict/life.c \
	lib/dict/push.c \
	lib/dict/remove.c \
	$(dict_step_headers) \
	lib/cpu/dict.c

kernel_sources += lib/cuda/kernels/dict.cuh
kernel_headers += $(dict_step_headers)

dist_man3_MANS += \
	man/gpuvec_dict_create.3 \
	man/gpuvec_dict_push_begin.3 \
	man/gpuvec_dict_remove.3 \
	man/gpuvec_insert.3
