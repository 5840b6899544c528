AC_PREREQ([2.69])
AC_INIT([gpuvec], [0.4.0])
AC_CONFIG_SRCDIR([lib/include/gpuvec.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects dist-xz tar-ustar -Wall])
AM_SILENT_RULES([yes])

m4_pattern_forbid([^AX_], [install autoconf-archive])
m4_pattern_forbid([^PKG_CHECK], [install pkg-config])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])
PKG_INSTALLDIR

AC_CHECK_SIZEOF([size_t])
AS_IF([test "$ac_cv_sizeof_size_t" != 8], [AC_MSG_ERROR([gpuvec needs a 64-bit system])])

AX_APPEND_COMPILE_FLAGS([-std=c11 -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes dnl
    -Wmissing-prototypes], [WARN_CFLAGS])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors, as CI does])])
AS_IF([test "$enable_werror" = yes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

dnl Only the pragma that vectorizes a loop: it links no OpenMP runtime.
dnl A loop with a square root cannot be vectorized if that may set errno.
AX_APPEND_COMPILE_FLAGS([-fopenmp-simd -fno-math-errno], [SIMD_CFLAGS])
AC_SUBST([SIMD_CFLAGS])

AC_SEARCH_LIBS([dlopen], [dl])

AC_ARG_ENABLE([commands], [AS_HELP_STRING([--disable-commands],
    [build the library and its bindings alone, which needs no Jansson; make check needs all])])
AM_CONDITIONAL([HAVE_COMMANDS], [test "$enable_commands" != no])
AS_IF([test "$enable_commands" != no], [PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])])

GPUVEC_CUDA
GPUVEC_TESTS

AC_CONFIG_FILES([Makefile lib/gpuvec.pc])
AC_OUTPUT

AC_MSG_RESULT([
$PACKAGE_STRING

  prefix:   $prefix
  compiler: $CC $CFLAGS
  kernels:  $gpuvec_kernels
  tests:    $gpuvec_tests
])
