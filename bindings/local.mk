# Installed as sources: a compiled Fortran module suits one compiler alone, and a Python file in
# one interpreter's folder is hidden from every virtual environment.
dist_pkgdata_DATA = bindings/gpuvec.f90 bindings/gpuvec.py
