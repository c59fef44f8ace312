// A graph that is captured across two streams, allocates, is launched again and again, and is updated in both ways.
#include "check.cuh"

constexpr int N = 1000;
constexpr size_t BYTES = N * sizeof(int);
constexpr int BLOCK = 128, GRID = (N + BLOCK - 1) / BLOCK;

__global__ void scale(int *out, const int *in, int factor) {
    if (global_thread() < N) out[global_thread()] = in[global_thread()] * factor;
}

__global__ void add(int *out, const int *left, const int *right) {
    if (global_thread() < N) out[global_thread()] = left[global_thread()] + right[global_thread()];
}

void count_launch(void *launches) { ++*static_cast<int *>(launches); }

struct Pipeline {
    cudaStream_t origin, side;
    cudaEvent_t forked, joined;
    DeviceArray<int> input{N}, left{N};
    int *host, launches = 0;

    Pipeline() {
        CHECK(cudaStreamCreate(&origin));
        CHECK(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
        CHECK(cudaEventCreate(&forked));
        CHECK(cudaEventCreate(&joined));
        CHECK(cudaMallocHost(&host, BYTES));
    }

    ~Pipeline() { CHECK(cudaFreeHost(host)); }

    // host[i] *= a + b, with the two products on branches of their own.
    cudaGraph_t capture(int a, int b) {
        CHECK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
        CHECK(cudaMemcpyAsync(input, host, BYTES, cudaMemcpyHostToDevice, origin));
        CHECK(cudaEventRecord(forked, origin));
        CHECK(cudaStreamWaitEvent(side, forked));
        scale<<<GRID, BLOCK, 0, origin>>>(left, input, a);
        int *right;
        CHECK(cudaMallocAsync(&right, BYTES, side));
        scale<<<GRID, BLOCK, 0, side>>>(right, input, b);
        CHECK(cudaEventRecord(joined, side));
        CHECK(cudaStreamWaitEvent(origin, joined));
        add<<<GRID, BLOCK, 0, origin>>>(input, left, right);
        CHECK(cudaFreeAsync(right, origin));
        CHECK(cudaMemcpyAsync(host, input, BYTES, cudaMemcpyDeviceToHost, origin));
        CHECK(cudaLaunchHostFunc(origin, count_launch, &launches));
        CHECK(cudaGetLastError());
        cudaGraph_t graph;
        CHECK(cudaStreamEndCapture(origin, &graph));
        return graph;
    }

    void expect_factor(cudaGraphExec_t exec, int factor) {
        for (int i = 0; i < N; i++) host[i] = i;
        launches = 0;
        CHECK(cudaGraphLaunch(exec, origin));
        CHECK(cudaGraphLaunch(exec, side));
        CHECK(cudaStreamSynchronize(side));
        EXPECT_EQ(launches, 2);
        for (int i = 0; i < N; i++) EXPECT_EQ_AT(i, host[i], i * factor * factor);
    }
};

// Replaces the factor of the node that runs `scale` with `from`.
void change_factor(cudaGraphExec_t exec, cudaGraph_t graph, int from, int to) {
    size_t count = 0;
    CHECK(cudaGraphGetNodes(graph, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    CHECK(cudaGraphGetNodes(graph, nodes.data(), &count));
    for (cudaGraphNode_t node : nodes) {
        cudaGraphNodeType type;
        cudaKernelNodeParams params;
        CHECK(cudaGraphNodeGetType(node, &type));
        if (type != cudaGraphNodeTypeKernel) continue;
        CHECK(cudaGraphKernelNodeGetParams(node, &params));
        if (params.func != (void *)scale || *static_cast<int *>(params.kernelParams[2]) != from) continue;
        void *arguments[] = {params.kernelParams[0], params.kernelParams[1], &to};
        params.kernelParams = arguments;
        CHECK(cudaGraphExecKernelNodeSetParams(exec, node, &params));
    }
}

int main() {
    Pipeline pipeline;
    cudaGraph_t graph = pipeline.capture(2, 3);
    cudaGraphExec_t exec;
    CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));
    pipeline.expect_factor(exec, 5);

    change_factor(exec, graph, 3, 9);
    pipeline.expect_factor(exec, 11);

    // The runtimes of CUDA 11 and 12 give this call different parameters under one name.
    int version;
    CHECK(cudaRuntimeGetVersion(&version));
    if (version >= 12000) {
        cudaGraphExecUpdateResultInfo update;
        CHECK(cudaGraphExecUpdate(exec, pipeline.capture(4, 3), &update));
        pipeline.expect_factor(exec, 7);
    }
    CHECK(cudaGraphExecDestroy(exec));
    CHECK(cudaGraphDestroy(graph));

    CHECK(cudaStreamBeginCapture(pipeline.origin, cudaStreamCaptureModeGlobal));
    EXPECT_STATUS(cudaStreamSynchronize(pipeline.origin), cudaErrorStreamCaptureUnsupported);
    EXPECT_STATUS(cudaStreamEndCapture(pipeline.origin, &graph), cudaErrorStreamCaptureInvalidated);
    report_pass();
}
