// One level of a breadth-first search. queue[begin..end) is the frontier, with a thread for each of its vertices.
// The thread whose atomic first reaches a vertex appends it to the queue, so that each vertex is expanded once.
#define UNREACHED -1

extern "C" __global__ void bfs(int begin, int end, int level, const int *starts, const int *neighbours, int *levels,
                               int *queue, int *tail) {
    int i = begin + blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= end) return;
    int vertex = queue[i], stop = starts[vertex + 1];
#pragma unroll 1
    for (int edge = starts[vertex]; edge < stop; edge++) {
        int next = neighbours[edge];
        if (atomicCAS(&levels[next], UNREACHED, level) == UNREACHED) queue[atomicAdd(tail, 1)] = next;
    }
}
