/* Each call from Go into C costs tens of nanoseconds, so these gather common sequences into one. */
#ifndef TENON_GO_BRIDGE_H_
#define TENON_GO_BRIDGE_H_

#include <stdlib.h>

#include "tenon/eager.h"
#include "tenon/gpu.h"
#include "tenon/graph.h"
#include "tenon/train.h"

enum { kInlineDims = 6 };

/* A tensor and all that Go asks about it. */
typedef struct {
  TF_Tensor* tensor;
  void* data;
  size_t bytes;
  TF_DataType dtype;
  int rank;
  int64_t dims[kInlineDims]; /* The first few. */
} DescribedTensor;

static inline DescribedTensor Describe(TF_Tensor* tensor) {
  DescribedTensor described = {0};
  if (tensor == NULL) return described;
  described.tensor = tensor;
  described.data = TF_TensorData(tensor);
  described.bytes = TF_TensorByteSize(tensor);
  described.dtype = TF_TensorType(tensor);
  described.rank = TF_NumDims(tensor);
  for (int i = 0; i < described.rank && i < kInlineDims; ++i) described.dims[i] = TF_Dim(tensor, i);
  return described;
}

static inline DescribedTensor Allocate(TF_DataType dtype, const int64_t* dims, int rank,
                                       size_t bytes) {
  return Describe(TF_AllocateTensor(dtype, dims, rank, bytes));
}

/* `joined` holds the strings one after another. Returns false if memory runs out. */
static inline bool WriteStrings(void* data, const char* joined, const size_t* sizes, size_t count) {
  TF_TString* cells = data;
  for (size_t i = 0, offset = 0; i < count; offset += sizes[i++]) {
    if (sizes[i] > 0) TF_TString_Copy(&cells[i], joined + offset, sizes[i]);
    if (TF_TString_GetSize(&cells[i]) != sizes[i]) return false;
  }
  return true;
}

static inline void ViewStrings(const void* data, TF_StringView* views, size_t count) {
  const TF_TString* cells = data;
  for (size_t i = 0; i < count; ++i) {
    views[i].data = TF_TString_GetDataPointer(&cells[i]);
    views[i].len = TF_TString_GetSize(&cells[i]);
  }
}

static inline TF_Status* FinishRun(TF_Status* status, TF_Tensor** tensors, DescribedTensor* results,
                                   int count) {
  if (TF_GetCode(status) != TF_OK) return status;
  TF_DeleteStatus(status);
  for (int i = 0; i < count; ++i) results[i] = Describe(tensors[i]);
  return NULL;
}

/* `tensors` holds the feeds, then room for the fetches, and so do `ends` and `names`. These return
 * NULL on success, and otherwise a status for the caller to delete. */
static inline TF_Status* Run(TF_Session* session, const TN_RunOptions* options,
                             const char* partial_run, const TF_Output* ends, TF_Tensor** tensors,
                             int num_feeds, DescribedTensor* results, int num_fetches,
                             TF_Operation** targets, int num_targets) {
  const TF_Operation* const* nodes = (const TF_Operation* const*)targets;
  TF_Status* status = TF_NewStatus();
  if (partial_run != NULL) {
    TF_SessionPRun(session, partial_run, ends, tensors, num_feeds, ends + num_feeds,
                   tensors + num_feeds, num_fetches, nodes, num_targets, status);
  } else {
    TN_SessionRun(session, options, ends, tensors, num_feeds, ends + num_feeds, tensors + num_feeds,
                  num_fetches, nodes, num_targets, status);
  }
  return FinishRun(status, tensors + num_feeds, results, num_fetches);
}

static inline TF_Status* RunSignature(TF_Session* session, const TN_RunOptions* options,
                                      const TN_Signature* signature, char** names,
                                      TF_Tensor** tensors, int num_feeds, DescribedTensor* results,
                                      int num_fetches) {
  /* NULL would stand for all of the signature's. */
  static const char* const kNoNames[1] = {NULL};
  const char* const* all = names != NULL ? (const char* const*)names : kNoNames;
  TF_Status* status = TF_NewStatus();
  TN_SessionRunSignature(session, options, signature, all, tensors, num_feeds, all + num_feeds,
                         tensors + num_feeds, num_fetches, status);
  return FinishRun(status, tensors + num_feeds, results, num_fetches);
}

#endif /* TENON_GO_BRIDGE_H_ */
