installed_tests += tests/bindings/fortran/test_fortran.py
EXTRA_DIST += tests/bindings/fortran/calls.f90
