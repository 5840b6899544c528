// SPDX-License-Identifier: MIT
// The library's kernels. Each family has a file, and each kernel a line in GV_KERNELS.
#include "cuda/kernels/add.cuh"
#include "cuda/kernels/copy.cuh"
#include "cuda/kernels/dict.cuh"
#include "cuda/kernels/embedding/lookup.cuh"
#include "cuda/kernels/embedding/rows.cuh"
#include "cuda/kernels/embedding/sort.cuh"
#include "cuda/kernels/embedding/sums.cuh"
#include "cuda/kernels/fill.cuh"
#include "cuda/kernels/gather.cuh"
#include "cuda/kernels/mark.cuh"
#include "cuda/kernels/slide.cuh"
#include "cuda/kernels/transposed.cuh"
