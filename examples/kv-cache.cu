// SPDX-License-Identifier: MIT
// An inference server's key-value cache, which holds memory only for the tokens that it has seen.
//
//     nvcc -arch=native kv-cache.cu $(pkg-config --cflags --libs gpuvec) -o kv-cache
#include "example.cuh"
#include "kv-cache.h"

#include <vector>

constexpr unsigned steps = 4000, row_words = KV_ROW_BYTES / sizeof(unsigned);

struct Pointers {
    unsigned *arrays[KV_ARRAYS];
};

// Stands for the model.
__host__ __device__ static unsigned activation(unsigned token, unsigned array, unsigned word)
{
    return (token * KV_ARRAYS + array) * row_words + word;
}

__global__ void write_rows(Pointers to, size_t row, unsigned token)
{
    to.arrays[blockIdx.x][row * row_words + threadIdx.x] =
        activation(token, blockIdx.x, threadIdx.x);
}

// Returns the tokens that were kept.
static std::vector<unsigned> decode(kv_cache &cache, cudaStream_t stream)
{
    std::vector<unsigned> tokens;
    Pointers pointers;

    for (int i = 0; i < KV_ARRAYS; i++)
        pointers.arrays[i] = static_cast<unsigned *>(gpuvec_data(cache.arrays[i]));

    for (unsigned token = 1; token <= steps; token++) {
        tokens.push_back(token);
        kv_set_length(&cache, tokens.size(), stream);
        write_rows<<<KV_ARRAYS, row_words, 0, stream>>>(pointers, tokens.size() - 1, token);
        check(cudaGetLastError());

        // Of each eight tokens that were guessed ahead, the last two are taken back.
        if (token % 8 == 0) {
            tokens.resize(tokens.size() - 2);
            kv_set_length(&cache, tokens.size(), stream);
        }
    }
    return tokens;
}

static bool holds(const kv_cache &cache, const std::vector<unsigned> &tokens, cudaStream_t stream)
{
    std::vector<unsigned> words(tokens.size() * row_words);
    bool right = true;

    for (int array = 0; array < KV_ARRAYS; array++) {
        right = right && gpuvec_size(cache.arrays[array]) == tokens.size();
        check(gpuvec_read(cache.arrays[array], 0, tokens.size(), words.data(), stream));
        for (size_t i = 0; i < words.size(); i++)
            right = right && words[i] == activation(tokens[i / row_words], array, i % row_words);
    }
    return right;
}

int main()
{
    constexpr size_t token_bytes = size_t{KV_ARRAYS} * KV_ROW_BYTES;
    gpuvec_device *device;
    cudaStream_t stream;
    kv_cache cache;

    check(gpuvec_device_open(&device, 0));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    kv_create(&cache, device);

    std::vector<unsigned> tokens = decode(cache, stream);
    bool right = holds(cache, tokens, stream);
    printf("%6zu MiB in use\n", tokens.size() * token_bytes >> 20);
    printf("%6zu MiB held\n", kv_bytes_held(&cache) >> 20);
    printf("%6zu MiB to allocate %d tokens up front\n", KV_LONGEST * token_bytes >> 20, KV_LONGEST);
    printf("%zu tokens in %d arrays: %s\n", tokens.size(), KV_ARRAYS, right ? "right" : "WRONG");

    kv_destroy(&cache, stream);
    check(cudaStreamDestroy(stream));
    gpuvec_device_close(device);
    return right ? 0 : 1;
}
