/* Blocks of bytes, which usually hold a serialised Protobuf message. */
#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Callers may fill the fields themselves. A function that writes to a buffer needs an empty one.
 * Many threads may read a buffer at once. */
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  /* Called by TF_DeleteBuffer. NULL if the buffer does not own `data`. */
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

/* An empty buffer, which the caller deletes. */
TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);
/* A buffer that owns a copy of the bytes. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length);
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);
/* The buffer's fields, for languages that cannot read through a pointer. */
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_TF_BUFFER_H_ */
