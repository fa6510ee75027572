/* Dense, row-major arrays. */
#ifndef TENSORFLOW_C_TF_TENSOR_H_
#define TENSORFLOW_C_TF_TENSOR_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The elements of a TF_STRING tensor are TF_TString cells (see tf_tstring.h). Many threads may read
 * or feed a tensor at once, so long as none writes to it. */
typedef struct TF_Tensor TF_Tensor;

/* Wraps the caller's memory, which is copied only if it is not aligned for its elements. The caller
 * deletes the tensor. `deallocator` (which may be NULL) is called exactly once, when the memory is
 * no longer needed; by then any strings in it are freed and empty. Returns NULL, having called the
 * deallocator, if `length` is too short or the type or shape is not valid. */
TF_CAPI_EXPORT TF_Tensor* TF_NewTensor(
    TF_DataType type, const int64_t* dims, int num_dims, void* data, size_t length,
    void (*deallocator)(void* data, size_t length, void* context), void* context);
/* A tensor of `length` bytes for the caller to fill and delete. Numbers start uninitialised, and
 * strings empty. Returns NULL if the type, shape or length is not valid, or memory runs out. */
TF_CAPI_EXPORT TF_Tensor* TF_AllocateTensor(TF_DataType type, const int64_t* dims, int num_dims,
                                            size_t length);
TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor* tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor* tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor* tensor);
/* -1 if there is no such dimension. */
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor* tensor, int index);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor* tensor);
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor* tensor);
/* The elements, which the caller may read and write until it deletes the tensor. */
TF_CAPI_EXPORT void* TF_TensorData(const TF_Tensor* tensor);

/* The alignment of the tensors that the library allocates, and whether `tensor` has it. */
TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor* tensor);

/* Returns `tensor` if the library allocated its elements and nothing shares them, else NULL. */
TF_CAPI_EXPORT TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);
/* Changes the shape and keeps the elements. Does nothing if the shape would need more of them. */
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims);
/* Makes `to` share the bytes of `from`, under another type and shape of the same total size. The
 * caller still deletes both. */
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to,
                                         const int64_t* dims, int num_dims, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_TF_TENSOR_H_ */
