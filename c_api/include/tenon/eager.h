/* What Tenon adds to the eager API, mostly for bindings that count nanoseconds. The rules of
 * tensorflow/c/eager/c_api.h hold here too. */
#ifndef TENON_EAGER_H_
#define TENON_EAGER_H_

#include "tenon/tenon.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/eager/c_api_experimental.h"
#include "tensorflow/c/eager/dlpack.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most threads that one op or call uses, the caller's included. 0 means every core. */
TF_CAPI_EXPORT void TN_ContextSetThreads(TFE_Context* context, int threads);
TF_CAPI_EXPORT int TN_ContextThreads(const TFE_Context* context);

/* ---- Tensor handles ---- */

/* It points into the handle, and is valid for as long as that is. */
typedef struct TN_TensorView {
  TF_DataType type;
  int num_dims;
  const int64_t* dims;
  int64_t num_elements;
  const void* data; /* Row-major; TF_TString cells for strings. NULL for resources and variants. */
  size_t num_bytes;
} TN_TensorView;

/* A tensor on a GPU is copied to the host, once. All zeros for NULL, or if that copy fails. */
TF_CAPI_EXPORT TN_TensorView TN_TensorHandleView(const TFE_TensorHandle* handle);
/* What gradient tapes know a handle by. No other handle of the process ever has it. 0 for NULL. */
TF_CAPI_EXPORT uint64_t TN_TensorHandleId(const TFE_TensorHandle* handle);
/* A handle to the same elements under a new id, so that no tape connects the two. */
TF_CAPI_EXPORT TFE_TensorHandle* TN_TensorHandleDetach(const TFE_TensorHandle* handle,
                                                       TF_Status* status);
/* Copies `num_bytes`, which must be just what the shape needs. For strings `data` holds TF_TString
 * cells. */
TF_CAPI_EXPORT TFE_TensorHandle* TN_NewTensorHandleCopy(TF_DataType type, const int64_t* dims,
                                                        int num_dims, const void* data,
                                                        size_t num_bytes, TF_Status* status);
/* Uses the caller's numbers or booleans where they lie, and never writes to them. They need only
 * their element's alignment, and must not change. On success `release`, which may be NULL, is
 * called once, from whichever thread drops them last; on failure it is not called. */
TF_CAPI_EXPORT TFE_TensorHandle* TN_NewTensorHandleOver(
    TF_DataType type, const int64_t* dims, int num_dims, const void* data, size_t num_bytes,
    void (*release)(void* data, size_t num_bytes, void* arg), void* arg, TF_Status* status);

/* ---- Prepared ops and functions ---- */

/* An op with its attributes, or a function, ready to run on any inputs. It keeps the kernels or
 * programs that it has used, and its context, until it is deleted. Safe from many threads. */
typedef struct TN_PreparedOp TN_PreparedOp;

/* Takes the name and attributes of `op`, which is left as it was. Type and length attributes that
 * are missing follow from each execution's inputs; of several list arguments, all but one need
 * their length attribute. Functions are looked up in the context now. */
TF_CAPI_EXPORT TN_PreparedOp* TN_PrepareOp(const TFE_Op* op, TF_Status* status);
/* Needs no function to be added to the context. `callees` are those that `function` calls, directly
 * or not; any that is missing is looked up in the context now. All may be deleted at once. */
TF_CAPI_EXPORT TN_PreparedOp* TN_PrepareFunction(TFE_Context* context, const TF_Function* function,
                                                 const TF_Function* const* callees, int num_callees,
                                                 TF_Status* status);
/* The same, with the function of that name in the graph's library and all that it calls. */
TF_CAPI_EXPORT TN_PreparedOp* TN_PrepareGraphFunction(TFE_Context* context, TF_Graph* graph,
                                                      const char* name, TF_Status* status);
TF_CAPI_EXPORT void TN_DeletePreparedOp(TN_PreparedOp* op);

/* Runs it, under the calling thread's gradient tapes, and returns the number of outputs, which the
 * caller deletes. If that exceeds `max_outputs`, nothing runs, the status is TF_INVALID_ARGUMENT
 * and the number is still returned; other failures return 0. `options` may be NULL. */
TF_CAPI_EXPORT int TN_Execute(TN_PreparedOp* op, const TN_RunOptions* options,
                              TFE_TensorHandle* const* inputs, int num_inputs,
                              TFE_TensorHandle** outputs, int max_outputs, TF_Status* status);

/* ---- Callbacks ---- */

/* An operation of the type "_Callback" calls a function of the program's. It takes one list of
 * inputs, and has the attributes "token", a registered name, and "Tout", the types of its outputs.
 * It is stateful, has no gradient, and cannot be imported from a GraphDef or a FunctionDef. */

/* Borrows `inputs`, and fills `outputs` with handles that the library deletes, even on failure. It
 * runs on the thread that runs the graph, and may itself run ops, functions and sessions.
 * It fails by setting `status`. */
typedef void (*TN_CallbackFn)(void* data, TFE_TensorHandle* const* inputs, int num_inputs,
                              TFE_TensorHandle** outputs, int num_outputs, TF_Status* status);

/* Registers a name for the whole process, replacing any earlier callback. `free_data`, unless NULL,
 * is called once, when the callback can no longer run, also on failure. Safe from any thread. */
TF_CAPI_EXPORT void TN_RegisterCallback(const char* name, TN_CallbackFn callback, void* data,
                                        void (*free_data)(void*), TF_Status* status);
/* Does nothing if the name is not registered. Safe from any thread. */
TF_CAPI_EXPORT void TN_UnregisterCallback(const char* name);

#ifdef __cplusplus
}
#endif

#endif /* TENON_EAGER_H_ */
