/* Exchanging tensors with other libraries, without a copy. A `void*` is a DLManagedTensor. */
#ifndef TENSORFLOW_C_EAGER_DLPACK_H_
#define TENSORFLOW_C_EAGER_DLPACK_H_

#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The result keeps the elements alive until its deleter is called, from any thread. They must not
 * be written. NULL for strings, resources and variants. */
TF_CAPI_EXPORT void* TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status);
/* On success the handle owns `managed`, which must be compact, row-major and on the CPU. Its
 * deleter is called from whichever thread drops the elements last. `context` may be NULL. */
TF_CAPI_EXPORT TFE_TensorHandle* TFE_HandleFromDLPack(void* managed, TF_Status* status,
                                                      TFE_Context* context);
TF_CAPI_EXPORT void TFE_CallDLManagedTensorDeleter(void* managed);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_EAGER_DLPACK_H_ */
