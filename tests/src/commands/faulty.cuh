// SPDX-License-Identifier: MIT
// Flips bit 17 of word 4999, which only one block of gv_pattern_write stores. Every block of
// gv_shared_check has such a word, so there only block 4 flips it.
#define GV_AS_STORED(word, index) \
    ((word) ^ uint64_t{(index) == 4999 && (blockDim.x != GV_MAX_THREADS || blockIdx.x == 4)} << 17)
