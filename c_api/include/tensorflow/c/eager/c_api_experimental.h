/* The experimental eager functions of libtensorflow that its bindings use. The rules of
 * tensorflow/c/eager/c_api.h hold here too. */
#ifndef TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes `op` as good as new, for another name. `device_name` may be NULL. */
TF_CAPI_EXPORT void TFE_OpReset(TFE_Op* op, const char* op_or_function_name,
                                const char* device_name, TF_Status* status);
/* Takes a serialised AttrValue. */
TF_CAPI_EXPORT void TFE_OpSetAttrValueProto(const TFE_Op* op, const char* attr_name,
                                            const void* proto, size_t proto_len, TF_Status* status);

/* While enabled, each op that runs is reported to the log listeners. */
TF_CAPI_EXPORT void TFE_ContextSetLogDevicePlacement(TFE_Context* context, unsigned char enable,
                                                     TF_Status* status);
/* Always false. */
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context* context, const char* device_name);

/* Says whether a thread's ops may finish later. They never do, so nothing is ever pending. */
typedef struct TFE_Executor TFE_Executor;

TF_CAPI_EXPORT TFE_Executor* TFE_NewExecutor(bool is_async, bool enable_streaming_enqueue,
                                             int in_flight_nodes_limit);
TF_CAPI_EXPORT void TFE_DeleteExecutor(TFE_Executor* executor);
TF_CAPI_EXPORT bool TFE_ExecutorIsAsync(TFE_Executor* executor);
TF_CAPI_EXPORT void TFE_ExecutorWaitForAllPendingNodes(TFE_Executor* executor, TF_Status* status);
/* The context does not keep `executor`. */
TF_CAPI_EXPORT void TFE_ContextSetExecutorForThread(TFE_Context* context, TFE_Executor* executor);
/* The caller deletes it. */
TF_CAPI_EXPORT TFE_Executor* TFE_ContextGetExecutorForThread(TFE_Context* context);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_EAGER_C_API_EXPERIMENTAL_H_ */
