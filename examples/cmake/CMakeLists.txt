# SPDX-License-Identifier: MIT
# A CMake project finds gpuvec through pkg-config, and needs no CUDA toolkit.
#
#     cmake -B build && cmake --build build && build/squares
cmake_minimum_required(VERSION 3.13)
project(squares LANGUAGES CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(GPUVEC REQUIRED IMPORTED_TARGET gpuvec)

add_executable(squares squares.cpp)
target_compile_features(squares PRIVATE cxx_std_11)
target_link_libraries(squares PRIVATE PkgConfig::GPUVEC)
