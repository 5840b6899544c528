bin_PROGRAMS = src/gpu-grow src/gpu-managed-add src/gpu-shmem-add

dist_examples_SCRIPTS = examples/slurm-health-check.sh

command_cppflags = $(AM_CPPFLAGS) -I$(srcdir)/src $(JANSSON_CFLAGS)
command_libs = src/libcommands.la lib/libgpuvec.la

noinst_LTLIBRARIES += src/libcommands.la
src_libcommands_la_CPPFLAGS = $(command_cppflags)
src_libcommands_la_LIBADD = $(JANSSON_LIBS) -lm
src_libcommands_la_SOURCES = \
	src/cli/arrays.c \
	src/cli/command.c \
	src/cli/command.h \
	src/cli/devices.c \
	src/cli/devices.h \
	src/cli/flags.c \
	src/cli/flags.h \
	src/cli/list.c \
	src/cli/printable.c \
	src/cli/printable.h \
	src/cli/run.c \
	src/cli/run.h \
	src/cli/settings.h \
	src/cli/supervisor.c \
	src/cli/supervisor.h \
	src/cli/timing.c \
	src/cli/timing.h \
	src/cli/units.c \
	src/cli/units.h \
	src/grow/flags.c \
	src/grow/grow.h \
	src/grow/steps.c \
	src/node/check.c \
	src/node/device.c \
	src/node/flags.c \
	src/node/managed.c \
	src/node/node.h \
	src/node/occupancy.c \
	src/node/patterns.c \
	src/node/shared.c \
	src/node/table.c

include src/files/local.mk

src_gpu_grow_SOURCES = src/gpu-grow.c
src_gpu_grow_CPPFLAGS = $(command_cppflags)
src_gpu_grow_LDADD = $(command_libs)

src_gpu_managed_add_SOURCES = src/gpu-managed-add.c
src_gpu_managed_add_CPPFLAGS = $(command_cppflags)
src_gpu_managed_add_LDADD = $(command_libs)

src_gpu_shmem_add_SOURCES = src/gpu-shmem-add.c
src_gpu_shmem_add_CPPFLAGS = $(command_cppflags)
src_gpu_shmem_add_LDADD = $(command_libs)
