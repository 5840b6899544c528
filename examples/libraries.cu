// SPDX-License-Identifier: MIT
// An array grows between calls to Thrust and cuBLAS, all on the program's own stream.
//
//     nvcc -arch=native libraries.cu $(pkg-config --cflags --libs gpuvec) -lcublas -o libraries
#include "example.cuh"

#include <cublas_v2.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>

constexpr int batch = 1 << 20, batches = 50;

static void check(cublasStatus_t status)
{
    if (status != CUBLAS_STATUS_SUCCESS)
        fail(cublasGetStatusString(status));
}

int main()
try {
    const double two = 2;
    gpuvec_device *device;
    cublasHandle_t cublas;
    cudaStream_t stream;
    double sum;
    gpuvec *v;

    check(gpuvec_device_open(&device, 0));
    check(gpuvec_create(&v, device, sizeof(double), nullptr));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check(cublasCreate(&cublas));
    check(cublasSetStream(cublas, stream));

    // Taken once, while the array is empty.
    auto *x = static_cast<double *>(gpuvec_data(v));
    for (int first = 0; first < batch * batches; first += batch) {
        check(gpuvec_resize(v, gpuvec_size(v) + batch, stream));
        thrust::sequence(thrust::cuda::par.on(stream), x + first, x + first + batch, first);
        check(cublasDscal(cublas, batch, &two, x + first, 1));
    }

    // 0 + 2 + 4 + ... stays below 2^53, so it is exact in any order.
    int n = static_cast<int>(gpuvec_size(v));
    check(cublasDasum(cublas, n, x, 1, &sum));
    bool right = sum == n * (n - 1.0);
    printf("%d even numbers add up to %.0f: %s\n", n, sum, right ? "right" : "WRONG");

    check(gpuvec_destroy(v, stream));
    check(cublasDestroy(cublas));
    check(cudaStreamDestroy(stream));
    gpuvec_device_close(device);
    return right ? 0 : 1;
} catch (const std::exception &error) { // from Thrust
    fail(error.what());
}
