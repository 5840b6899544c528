# One make for the whole tree. Each folder lists its own files in its local.mk.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir)/lib -I$(top_srcdir)/lib/include
AM_CFLAGS = $(WARN_CFLAGS) -pthread

CLEANFILES =
EXTRA_DIST = COPYING docs/architecture.md docs/files.md docs/performance.md docs/testing.md
EXTRA_PROGRAMS =
TESTS =
bench_sources =
check_LTLIBRARIES =
check_PROGRAMS =
dist_man3_MANS =
dist_man7_MANS =
noinst_LTLIBRARIES =

include lib/local.mk
include src/local.mk
include tests/local.mk
include bindings/local.mk
include bindings/python/local.mk
include examples/local.mk
include packaging.mk
