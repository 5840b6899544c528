// SPDX-License-Identifier: MIT
// Part of gpuvec.hpp: running an algorithm inside a graph, on a size that only the device knows.
#ifndef GPUVEC_SWITCH_HPP
#define GPUVEC_SWITCH_HPP

#include "table.hpp"

#if defined(__CUDACC__) && CUDART_VERSION >= 12080 // which brought switch nodes

namespace gpuvecxx
{

namespace detail
{

// The sizes that a graph has a branch for: 4096, 6144, 8192, 12288 and so on, up to the most.
__host__ __device__ inline size_t size_of_branch(unsigned branch, size_t most)
{
    size_t rounded = size_t{2 + branch % 2} << (11 + branch / 2);

    return rounded < most ? rounded : most;
}

__host__ __device__ inline unsigned branch_for(size_t count, size_t most)
{
    unsigned branch = 0;

    while (size_of_branch(branch, most) < (count < most ? count : most))
        branch++;
    return branch;
}

// Claims the working rows of the branch that it picks. If it cannot, no branch runs.
template <class Counted, class Work>
__global__ void pick_branch(Counted counted, Work working, size_t most,
                            cudaGraphConditionalHandle choice)
{
    size_t count = counted.size();
    unsigned branch = branch_for(count, most);

    working.truncate(0);
    bool refused =
        working.claim_index(count > most ? count : size_of_branch(branch, most)) == GPUVEC_REFUSED;
    cudaGraphSetConditional(choice, refused ? ~0U : branch);
}

} // namespace detail

// A graph cannot give CUB's sort a count that only the device knows. So this captures the algorithm
// for each of some forty sizes, and the graph picks the least that is large enough. The columns are
// the algorithm's working memory, which grows to the size that is picked.
template <class... Columns> class size_switch : private table<Columns...>
{
  public:
    explicit size_switch(const device &on, gpuvec_stream stream, size_t most = 0x7fffffff)
        : table<Columns...>(on, options().max_size(most), stream), most_(most), scratch_(on, stream)
    {
    }

    using table<Columns...>::data;
    using table<Columns...>::sink;
    using table<Columns...>::sync;

    size_t bytes_held() const noexcept
    {
        return table<Columns...>::bytes_held() + scratch_.bytes_held();
    }

    // For CUB's temporary storage. Unlike the columns it has its memory at once, as a captured
    // memset needs. All calls return the same address.
    void *scratch(size_t bytes)
    {
        scratch_.reserve(bytes);
        return scratch_.data();
    }

    // While the stream is being captured, calls work(count, stream) for each size. It must queue
    // its work on the stream that it is given. `counted` is a sink, or anything else whose size() a
    // kernel can call.
    template <class Counted, class Work> void capture(Counted counted, Work work)
    {
        unsigned branch_count = detail::branch_for(most_, most_) + 1;
        cudaGraph_t *branches = add_switch(counted, branch_count);
        own_stream inner;

        for (unsigned branch = 0; branch < branch_count; branch++) {
            detail::check_cuda(cudaStreamBeginCaptureToGraph(
                inner.handle, branches[branch], nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed));
            work(detail::size_of_branch(branch, most_), inner.handle);
            detail::check_cuda(cudaStreamEndCapture(inner.handle, &branches[branch]));
        }
    }

  private:
    struct own_stream {
        cudaStream_t handle;

        own_stream()
        {
            detail::check_cuda(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking));
        }
        own_stream(const own_stream &) = delete;
        ~own_stream() { cudaStreamDestroy(handle); }
    };

    template <class Counted> cudaGraph_t *add_switch(Counted counted, unsigned branch_count)
    {
        cudaGraphNodeParams wanted = {cudaGraphNodeTypeConditional};
        cudaStream_t stream = table<Columns...>::stream();
        cudaStreamCaptureStatus status;
        const cudaGraphNode_t *before;
        size_t before_count;
        cudaGraphNode_t added;
        cudaGraph_t graph;

        detail::check_cuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
        if (status != cudaStreamCaptureStatusActive)
            detail::fail(GPUVEC_ERR_INVALID, "a size_switch needs its stream to be captured");
        detail::check_cuda(cudaGraphConditionalHandleCreate(&wanted.conditional.handle, graph));
        wanted.conditional.type = cudaGraphCondTypeSwitch;
        wanted.conditional.size = branch_count;
        detail::pick_branch<<<1, 1, 0, stream>>>(counted, sink(), most_, wanted.conditional.handle);
        detail::check_cuda(cudaGetLastError());
#if CUDART_VERSION >= 13000
        detail::check_cuda(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &before,
                                                    nullptr, &before_count));
        detail::check_cuda(cudaGraphAddNode(&added, graph, before, nullptr, before_count, &wanted));
        detail::check_cuda(cudaStreamUpdateCaptureDependencies(stream, &added, nullptr, 1,
                                                               cudaStreamSetCaptureDependencies));
#else
        detail::check_cuda(
            cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &before, &before_count));
        detail::check_cuda(cudaGraphAddNode(&added, graph, before, before_count, &wanted));
        detail::check_cuda(cudaStreamUpdateCaptureDependencies(stream, &added, 1,
                                                               cudaStreamSetCaptureDependencies));
#endif
        return wanted.conditional.phGraph_out;
    }

    size_t most_;
    vector<unsigned char> scratch_;
};

} // namespace gpuvecxx

#endif
#endif
