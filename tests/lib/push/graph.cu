// SPDX-License-Identifier: MIT
#include "kernels.h"

typedef void body_type(void *, gpuvec_stream);

// The capture is of the strictest kind, in which a stray allocation or wait would spoil it.
static cudaGraph_t plain_graph(body_type *body, void *argument, cudaStream_t stream)
{
    cudaGraph_t graph = nullptr;

    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    body(argument, stream);
    cudaStreamEndCapture(stream, &graph);
    return graph;
}

#if CUDART_VERSION >= 12040
__device__ static unsigned rounds_done;

__global__ static void count_round(cudaGraphConditionalHandle again, unsigned times)
{
    rounds_done = (rounds_done + 1) % times;
    cudaGraphSetConditional(again, rounds_done != 0);
}

static cudaGraph_t looping_graph(body_type *body, void *argument, unsigned times,
                                 cudaStream_t stream)
{
    cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
    cudaGraph_t graph = nullptr;
    cudaGraphNode_t node;

    cudaGraphCreate(&graph, 0);
    cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1,
                                     cudaGraphCondAssignDefault);
    loop.conditional.type = cudaGraphCondTypeWhile;
    loop.conditional.size = 1;
#if CUDART_VERSION >= 13000
    if (cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop))
#else
    if (cudaGraphAddNode(&node, graph, nullptr, 0, &loop))
#endif
        return nullptr;
    cudaGraph_t inside = loop.conditional.phGraph_out[0];
    cudaStreamBeginCaptureToGraph(stream, inside, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
    body(argument, stream);
    count_round<<<1, 1, 0, stream>>>(loop.conditional.handle, times);
    cudaStreamEndCapture(stream, &inside);
    return graph;
}
#endif

int repeat_in_graph(body_type *body, void *argument, unsigned times, bool while_node)
{
    cudaStream_t stream = cudaStreamPerThread;
    cudaGraphExec_t runnable;
    cudaGraph_t graph;

#if CUDART_VERSION >= 12040
    graph = while_node ? looping_graph(body, argument, times, stream)
                       : plain_graph(body, argument, stream);
#else
    if (while_node)
        return -1;
    graph = plain_graph(body, argument, stream);
#endif
    if (cudaGraphInstantiateWithFlags(&runnable, graph, 0))
        return cudaGetLastError();
    for (unsigned i = 0; i < (while_node ? 1 : times); i++)
        cudaGraphLaunch(runnable, stream);
    cudaStreamSynchronize(stream);
    cudaGraphExecDestroy(runnable);
    cudaGraphDestroy(graph);
    return cudaGetLastError();
}
