// For compute capability 9.0 and later.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace tenon::device::cuda {

// Brings each step's state from the lanes that compute it to all the blocks of a cluster. Steps
// take turns at two buffers. That is safe since a whole state proves that every warp has finished
// reading the one before it.
class StateExchange {
 public:
  __device__ StateExchange(void* barriers, int parts, int bytes)
      : barriers_(AddressOf(barriers)), parts_(parts), bytes_(bytes) {}

  // Every thread calls it, after its part in writing the first state.
  __device__ void Open() const {
    if (threadIdx.x < 2) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;\nfence.mbarrier_init.release.cluster;" ::"r"(
                       Barrier(threadIdx.x))
                   : "memory");
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }

  // Sets an element of the state for `step`, in every `stride`th block from `first` on.
  __device__ void Send(int step, float* element, float value, int first, int stride) const {
    if (parts_ == 1) {
      if (first == 0) *element = value;
      return;
    }
#pragma unroll 1
    for (int part = first; part < parts_; part += stride) {
      asm volatile(
          "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
              InPart(AddressOf(element), part)),
          "f"(value), "r"(InPart(Barrier(step), part))
          : "memory");
    }
  }

  // For the steps after the first.
  __device__ void Await(int step) const {
    if (parts_ == 1) return __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(Barrier(step)),
                   "r"(bytes_)
                   : "memory");
    }
    for (uint32_t is_done = 0; !is_done;) {
      asm volatile(
          "{.reg .pred p;\n"
          "mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2;\n"
          "selp.u32 %0, 1, 0, p;}"
          : "=r"(is_done)
          : "r"(Barrier(step)), "r"((step - 1) >> 1 & 1)
          : "memory");
    }
  }

 private:
  __device__ static uint32_t AddressOf(void* shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  }
  __device__ static uint32_t InPart(uint32_t address, int part) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(part));
    return address;
  }
  __device__ uint32_t Barrier(int step) const { return barriers_ + (step & 1) * sizeof(uint64_t); }

  const uint32_t barriers_;
  const int parts_;
  const int bytes_;
};

}  // namespace tenon::device::cuda
