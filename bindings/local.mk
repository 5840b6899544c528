# Installed as sources: a compiled Fortran module suits one compiler alone, and a Python file in
# one interpreter's folder is hidden from every virtual environment.
dist_pkgdata_DATA = bindings/gpuvec.f90 bindings/gpuvec.py

include_HEADERS += bindings/cxx/gpuvec.hpp
pkginclude_HEADERS += \
	bindings/cxx/gpuvec/array.hpp \
	bindings/cxx/gpuvec/device.hpp \
	bindings/cxx/gpuvec/dict.hpp \
	bindings/cxx/gpuvec/error.hpp \
	bindings/cxx/gpuvec/iterator.hpp \
	bindings/cxx/gpuvec/owner.hpp \
	bindings/cxx/gpuvec/push.hpp \
	bindings/cxx/gpuvec/ranges.hpp \
	bindings/cxx/gpuvec/switch.hpp \
	bindings/cxx/gpuvec/table.hpp \
	bindings/cxx/gpuvec/vector.hpp

# Made by make, since configure leaves ${prefix} in the folders' names.
cmakedir = $(libdir)/cmake/gpuvec
cmake_DATA = bindings/cxx/gpuvec-config.cmake bindings/cxx/gpuvec-config-version.cmake
fill_in_cmake = $(MKDIR_P) bindings/cxx && sed -e 's|@libdir[@]|$(libdir)|g' \
	-e 's|@includedir[@]|$(includedir)|g' -e 's|@cmakedir[@]|$(cmakedir)|g' \
	-e 's|@version[@]|$(VERSION)|g' $(srcdir)/$@.in >$@.tmp && mv $@.tmp $@

bindings/cxx/gpuvec-config.cmake: bindings/cxx/gpuvec-config.cmake.in Makefile
	$(AM_V_GEN)$(fill_in_cmake)
bindings/cxx/gpuvec-config-version.cmake: bindings/cxx/gpuvec-config-version.cmake.in Makefile
	$(AM_V_GEN)$(fill_in_cmake)

EXTRA_DIST += $(cmake_DATA:=.in)
CLEANFILES += $(cmake_DATA)

# Installed as sources, with the documentation. A binding adds its own.
examplesdir = $(docdir)/examples
dist_examples_DATA =
