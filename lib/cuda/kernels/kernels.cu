// SPDX-License-Identifier: MIT
// All kernels, in one module. Each family has a file, and each kernel a line in GV_KERNELS.
#include "cuda/kernels/add.cuh"
#include "cuda/kernels/classic.cuh"
#include "cuda/kernels/copy.cuh"
#include "cuda/kernels/fill.cuh"
#include "cuda/kernels/pattern.cuh"
#include "cuda/kernels/shared.cuh"
#include "cuda/kernels/staged.cuh"
#include "cuda/kernels/transposed.cuh"
