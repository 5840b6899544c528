src_libcommands_la_SOURCES += \
	src/files/files.c \
	src/files/files.h \
	src/files/settings.h
