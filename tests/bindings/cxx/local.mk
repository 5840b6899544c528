installed_tests += tests/bindings/cxx/test_cxx.py tests/bindings/cxx/test_dictionary.py
EXTRA_DIST += \
	tests/bindings/cxx/dictionary.cpp \
	tests/bindings/cxx/driver.hpp \
	tests/bindings/cxx/expect.hpp \
	tests/bindings/cxx/program.hpp \
	tests/bindings/cxx/sink.cu \
	tests/bindings/cxx/thrust.cu \
	tests/bindings/cxx/vector.cpp
