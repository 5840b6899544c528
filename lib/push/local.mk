lib_libinternal_la_SOURCES += \
	lib/push/begin.c \
	lib/push/channel.c \
	lib/push/channel.h \
	lib/push/end.c \
	lib/push/grower.c \
	lib/push/grower.h \
	lib/push/lead.c \
	lib/push/pool.c \
	lib/push/report.c \
	lib/push/report.h \
	lib/push/turns.c

dist_man3_MANS += \
	man/gpuvec_buffer.3 \
	man/gpuvec_claim.3 \
	man/gpuvec_claim_ordered.3 \
	man/gpuvec_push.3 \
	man/gpuvec_push_block.3 \
	man/gpuvec_sink_size.3
dist_man7_MANS += man/gpuvec-pushing.7
