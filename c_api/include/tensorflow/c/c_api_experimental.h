/* The part of libtensorflow's experimental API that bindings use. The rules at the top of c_api.h
 * hold here too. */
#ifndef TENSORFLOW_C_C_API_EXPERIMENTAL_H_
#define TENSORFLOW_C_C_API_EXPERIMENTAL_H_

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The graph's GraphDef as text, and its length. The caller passes it to free(). NULL on failure. */
TF_CAPI_EXPORT const char* TF_GraphDebugString(TF_Graph* graph, size_t* length);

/* Whether an import fails if a node is colocated with one that the GraphDef lacks. It does by
 * default. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetValidateColocationConstraints(
    TF_ImportGraphDefOptions* options, unsigned char validate);

/* ---- Reading a checkpoint ---- */

typedef struct TF_CheckpointReader TF_CheckpointReader;

/* `prefix` is the path without ".index". NULL on failure. */
TF_CAPI_EXPORT TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteCheckpointReader(TF_CheckpointReader* reader);

TF_CAPI_EXPORT int TF_CheckpointReaderSize(TF_CheckpointReader* reader);
/* The names are sorted, and the reader owns them. NULL if `index` is out of range. */
TF_CAPI_EXPORT const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index);
TF_CAPI_EXPORT int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name);
/* For a name that the checkpoint lacks, these give 0 and -1. */
TF_CAPI_EXPORT TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader,
                                                                  const char* name);
TF_CAPI_EXPORT int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader,
                                                         const char* name);
/* `num_dims` must be the rank. */
TF_CAPI_EXPORT void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader,
                                                        const char* name, int64_t* dims,
                                                        int num_dims, TF_Status* status);
/* The caller deletes the tensor. NULL on failure. */
TF_CAPI_EXPORT TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader,
                                                       const char* name, TF_Status* status);

/* ---- Device plug-ins ----
 * They need TensorFlow's own C++ internals, so loading one is TF_UNIMPLEMENTED. */

TF_CAPI_EXPORT TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_C_API_EXPERIMENTAL_H_ */
