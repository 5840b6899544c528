# SPDX-License-Identifier: MIT
#
# GPUVEC_TESTS finds what `make check` needs. It sets the conditionals HAVE_CHECK and HAVE_PYTEST,
# the variable PYTHON, and $gpuvec_tests for the summary.
AC_DEFUN([GPUVEC_TESTS], [
gpuvec_missing=
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [gpuvec_missing=" Check"])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

dnl Debian's Check is static but its subunit is not, and check-gpu should run wherever it is copied.
AX_CHECK_LINK_FLAG([-l:libsubunit.a],
    [CHECK_LIBS=`echo "$CHECK_LIBS" | sed 's/-lsubunit/-l:libsubunit.a/'`])

AC_ARG_VAR([PYTHON], [Python 3 with NumPy and pytest, for the commands' tests])
AC_CACHE_CHECK([for Python with NumPy and pytest], [ac_cv_path_PYTHON],
    [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        [AS_IF(["$ac_path_PYTHON" -c 'import numpy, pytest' 2>/dev/null],
            [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
        [ac_cv_path_PYTHON=no])])
PYTHON=$ac_cv_path_PYTHON
AS_IF([test "$PYTHON" = no], [gpuvec_missing="$gpuvec_missing NumPy pytest"])
AM_CONDITIONAL([HAVE_PYTEST], [test "$PYTHON" != no])

AS_IF([test -z "$gpuvec_missing"], [gpuvec_tests=all],
    [gpuvec_tests="make check needs:$gpuvec_missing"])
])
