#pragma once

#include <memory>

#include "core/cuda/kernels.h"
#include "core/device/back_end.h"

namespace tenon::device::cuda {

class Graph final : public Recording {
 public:
  // Of what `enqueue` queues, none of which runs. Null if anything goes wrong.
  template <typename Enqueue>
  static std::unique_ptr<Graph> Capture(cudaStream_t stream, Enqueue enqueue) {
    auto made = std::make_unique<Graph>();
    // In this mode, other threads may go on allocating.
    bool succeeded =
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess;
    cudaGraph_t graph = nullptr;
    if (succeeded) {
      try {
        enqueue();
      } catch (...) {
        succeeded = false;
      }
      succeeded &= cudaStreamEndCapture(stream, &graph) == cudaSuccess;
    }
    succeeded = succeeded && cudaGraphInstantiate(&made->executable_, graph, 0) == cudaSuccess;
    if (graph != nullptr) cudaGraphDestroy(graph);
    if (succeeded) return made;
    cudaGetLastError();
    return nullptr;
  }

  // CUDA keeps one that is running until it is over.
  ~Graph() override {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
  }

  void Launch(cudaStream_t stream) const {
    Check(cudaGraphLaunch(executable_, stream), "cudaGraphLaunch");
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace tenon::device::cuda
