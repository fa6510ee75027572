/* The elements of string tensors. These are the helpers of ctstring.h as exported functions, for
 * languages that cannot compile inline C. Many threads may read a string at once. */
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/core/platform/ctstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes raw memory an empty string. It frees nothing. */
TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);
/* Frees the bytes and leaves the string empty. */
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);
/* Makes `string` own a copy of the bytes. It is left as it was if memory runs out. */
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* bytes, size_t size);
/* Makes `string` refer to the bytes, which must outlive it. */
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size);

/* The bytes last until the string changes. They may hold zeros, and need not end with one. */
TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_TF_TSTRING_H_ */
