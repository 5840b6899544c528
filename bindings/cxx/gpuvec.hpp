// SPDX-License-Identifier: MIT
// gpuvec.h for C++17, and under nvcc gpuvec.cuh too. See gpuvec-cxx(7). A member does what the C
// function of its name does, and throws where that fails.
#ifndef GPUVEC_HPP
#define GPUVEC_HPP

#if __cplusplus < 201703L
#error "gpuvec.hpp needs C++17 or newer: pass -std=c++17"
#endif

#include "gpuvec/device.hpp"
#include "gpuvec/dict.hpp"
#include "gpuvec/push.hpp"
#include "gpuvec/switch.hpp"
#include "gpuvec/table.hpp"
#include "gpuvec/vector.hpp"

#endif
