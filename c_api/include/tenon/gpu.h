/* GPUs. They are used only if the environment variable TENON_GPU is 1 or "require"; see
 * docs/gpu.md. All of these are safe from many threads. */
#ifndef TENON_GPU_H_
#define TENON_GPU_H_

#include "tenon/eager.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The machine's GPUs, hidden ones included. The first call loads the GPU library. */
TF_CAPI_EXPORT int TN_GpuCount(TF_Status* status);
/* Why there are none, or "". It lasts as long as the process. */
TF_CAPI_EXPORT const char* TN_GpuProblem(TF_Status* status);
/* The caller deletes the list, which has each GPU's model name. */
TF_CAPI_EXPORT TN_Strings* TN_GpuNames(TF_Status* status);

/* Makes these the process's GPU:0, GPU:1 and so on, and hides the rest. Fails with
 * TF_FAILED_PRECONDITION if that is a change, and a session or an eager op has already been made.
 */
TF_CAPI_EXPORT void TN_SetVisibleGpus(const int* gpus, int num_gpus, TF_Status* status);
/* Writes up to `max_gpus` of them, and returns how many there are. */
TF_CAPI_EXPORT int TN_VisibleGpus(int* gpus, int max_gpus, TF_Status* status);

/* Lets float32 products and convolutions round their inputs to 10 bits of mantissa, in all later
 * runs. It starts off, unless TENON_GPU_TF32 is 1. */
TF_CAPI_EXPORT void TN_SetTensorFloat32(bool allows);
TF_CAPI_EXPORT bool TN_TensorFloat32(void);

/* The device, such as "/gpu:0", for the calling thread's eager ops and functions that have none of
 * their own. NULL or "" leaves the choice to the library. If it is absent, they run elsewhere. */
TF_CAPI_EXPORT void TN_SetThreadDevice(const char* name, TF_Status* status);

/* As TN_TensorHandleView, but `data` is always NULL, so nothing is copied from a GPU. */
TF_CAPI_EXPORT TN_TensorView TN_TensorHandleLayout(const TFE_TensorHandle* handle);

/* For all GPUs, since the process began. */
typedef struct TN_GpuStatistics {
  int64_t kernels; /* Queued. */
  /* Ops on floats that were meant for a GPU and went to the CPU: each type once per compiled
   * program, and each run of an eager op or of a step whose shapes the GPU kernel declined. */
  int64_t fallbacks;
  int64_t replays; /* Batches of kernels that ran as a CUDA graph. */
  int64_t bytes_uploaded;
  int64_t bytes_downloaded;
  int64_t bytes_in_use; /* By tensors, now. */
} TN_GpuStatistics;
TF_CAPI_EXPORT TN_GpuStatistics TN_GetGpuStatistics(void);

/* The sorted types of the signature's ops on floats that would run on the CPU beside a GPU. It
 * needs no GPU. The caller deletes the list. NULL on failure. */
TF_CAPI_EXPORT TN_Strings* TN_SignatureGpuFallbackOps(const TN_Signature* signature,
                                                      TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENON_GPU_H_ */
