// Ownership of the C API's objects, for C++ callers.
#ifndef TENON_OWNED_H_
#define TENON_OWNED_H_

#include <memory>

#include "tenon/eager.h"
#include "tenon/gradients.h"
#include "tenon/train.h"

namespace tenon {

struct Deleter {
  void operator()(TF_Buffer* object) const { TF_DeleteBuffer(object); }
  void operator()(TF_Function* object) const { TF_DeleteFunction(object); }
  void operator()(TF_Graph* object) const { TF_DeleteGraph(object); }
  void operator()(TF_ImportGraphDefOptions* object) const {
    TF_DeleteImportGraphDefOptions(object);
  }
  void operator()(TF_ImportGraphDefResults* object) const {
    TF_DeleteImportGraphDefResults(object);
  }
  void operator()(TF_Session* object) const { TF_DeleteSession(object, nullptr); }
  void operator()(TF_SessionOptions* object) const { TF_DeleteSessionOptions(object); }
  void operator()(TF_Status* object) const { TF_DeleteStatus(object); }
  void operator()(TF_Tensor* object) const { TF_DeleteTensor(object); }
  void operator()(TFE_Context* object) const { TFE_DeleteContext(object); }
  void operator()(TFE_ContextOptions* object) const { TFE_DeleteContextOptions(object); }
  void operator()(TFE_Op* object) const { TFE_DeleteOp(object); }
  void operator()(TFE_TensorHandle* object) const { TFE_DeleteTensorHandle(object); }
  void operator()(TN_Cancellation* object) const { TN_DeleteCancellation(object); }
  void operator()(TN_Checkpoint* object) const { TN_DeleteCheckpoint(object); }
  void operator()(TN_CheckpointState* object) const { TN_DeleteCheckpointState(object); }
  void operator()(TN_Confinement* object) const { TN_DeleteConfinement(object); }
  void operator()(TN_Optimizer* object) const { TN_DeleteOptimizer(object); }
  void operator()(TN_PreparedOp* object) const { TN_DeletePreparedOp(object); }
  void operator()(TN_Profile* object) const { TN_DeleteProfile(object); }
  void operator()(TN_Restore* object) const { TN_DeleteRestore(object); }
  void operator()(TN_RunOptions* object) const { TN_DeleteRunOptions(object); }
  void operator()(TN_Signatures* object) const { TN_DeleteSignatures(object); }
  void operator()(TN_Strings* object) const { TN_DeleteStrings(object); }
  void operator()(TN_TagSets* object) const { TN_DeleteTagSets(object); }
  void operator()(TN_Tape* object) const { TN_DeleteTape(object); }
  void operator()(TN_Trainer* object) const { TN_DeleteTrainer(object); }
  void operator()(TN_UpdatePlan* object) const { TN_DeleteUpdatePlan(object); }
  void operator()(TN_Variables* object) const { TN_DeleteVariables(object); }
};

// For example: `Owned<TF_Graph> graph(TF_NewGraph());`
template <typename T>
using Owned = std::unique_ptr<T, Deleter>;

}  // namespace tenon

#endif  // TENON_OWNED_H_
