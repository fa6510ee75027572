/* Graphs and sessions, with the names, layouts and behaviour of libtensorflow.
 *
 * Rules for every header:
 * - The caller owns what TF_New..., TF_Allocate... and TF_Load... return, and frees it with the
 *   matching delete function, which accepts NULL.
 * - Arguments are borrowed for the call only, unless a comment says otherwise.
 * - A function that can fail takes a TF_Status, or NULL to ignore it. None aborts, throws or
 * prints.
 * - A function that fills an array writes no more items than its `max_...` argument allows.
 * - Graphs and sessions are safe to use from many threads. Other objects may be read by many
 *   threads or changed by one. Nothing may be deleted while another thread uses it. */
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The release of TensorFlow whose behaviour this library follows. The text is static. */
TF_CAPI_EXPORT const char* TF_Version(void);

typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

/* Replaces the contents of `to` by the serialised TensorProto in `from`. */
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);

/* ---- Graphs ---- */

typedef struct TF_Graph TF_Graph;
/* A node. Its graph owns it, and it lasts as long as the graph or any session on the graph. */
typedef struct TF_Operation TF_Operation;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);
/* Sessions on the graph keep working. */
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

/* NULL if there is none. */
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);
/* Visits the operations in order of creation. Start with `*position` at 0; NULL marks the end. */
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

/* The rank that static inference gives, or -1 if it is unknown. */
TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);
/* Writes the dimensions, with -1 for unknown ones. `num_dims` must be the rank. */
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims,
                                           int num_dims, TF_Status* status);

/* Write a serialised OpDef and VersionDef. */
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def,
                                     TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);
/* A serialised OpList of every op that the library has. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);

/* ---- Operations ----
 * An index out of range gives 0, or a TF_Output whose `oper` is NULL. */

/* The operation owns these strings. */
TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* oper);
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* oper);

TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* oper);
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input input);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);
/* How many tensors make up the op's argument of that name; -1 on failure. */
TF_CAPI_EXPORT int TF_OperationInputListLength(TF_Operation* oper, const char* argument,
                                               TF_Status* status);
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation* oper, const char* argument,
                                                TF_Status* status);

/* The outputs that an operation reads. */
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input input);
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs);

/* Each function that fills an array returns the full count, which may have grown since the
 * matching ...Num... function was called. */
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers,
                                               int max_consumers);
TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** inputs,
                                                int max_inputs);
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* oper);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** outputs,
                                                 int max_outputs);

/* Writes a serialised NodeDef. */
TF_CAPI_EXPORT void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* node_def,
                                          TF_Status* status);

/* ---- Attributes ----
 * A missing attribute, or one of another kind, is TF_INVALID_ARGUMENT. */

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size; /* -1 unless it is a list. */
  TF_AttrType type;
  /* Bytes for strings and dimensions for shapes, summed over a list. It is -1 for other kinds, and
   * for a single shape of unknown rank. */
  int64_t total_size;
} TF_AttrMetadata;

TF_CAPI_EXPORT int TF_OperationGetNumAttrs(TF_Operation* oper);
/* -1 if `index` is out of range. */
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(TF_Operation* oper, int index);
/* Writes that many bytes, and no closing zero. */
TF_CAPI_EXPORT void TF_OperationGetAttrName(TF_Operation* oper, int index, char* name,
                                            TF_Status* status);
TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                                           TF_Status* status);

TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                                           TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name,
                                               int64_t* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                                             TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name,
                                                 float* values, int max_values, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation* oper, const char* name,
                                            unsigned char* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name,
                                                unsigned char* values, int max_values,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation* oper, const char* name,
                                            TF_DataType* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name,
                                                TF_DataType* values, int max_values,
                                                TF_Status* status);

/* Writes no closing zero. */
TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* value,
                                              size_t max_length, TF_Status* status);
/* Packs the strings into `storage`, and points `values` at them. Fails if they do not fit. */
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name,
                                                  void** values, size_t* lengths, int max_values,
                                                  void* storage, size_t storage_size,
                                                  TF_Status* status);

/* Writes nothing if the rank is unknown. */
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims,
                                             int max_dims, TF_Status* status);
/* Packs the dimensions into `storage`, and points `dims` at them. Fails if they do not fit. An
 * unknown rank is -1 in `num_dims`. */
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name,
                                                 int64_t** dims, int* num_dims, int max_shapes,
                                                 int64_t* storage, int storage_size,
                                                 TF_Status* status);
/* The same as serialised TensorShapeProtos. The list's buffers are new; the caller deletes them. */
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name,
                                                        TF_Buffer* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                                            TF_Buffer** values, int max_values,
                                                            TF_Status* status);

/* The tensors are copies, which the caller deletes. */
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name,
                                              TF_Tensor** value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name,
                                                  TF_Tensor** values, int max_values,
                                                  TF_Status* status);

/* Writes an attribute of any kind as a serialised AttrValue. */
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name,
                                                  TF_Buffer* value, TF_Status* status);

/* ---- Importing a GraphDef ---- */

/* The options copy the strings that they are given. Source names are those in the GraphDef. */
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);

/* Puts "`prefix`/" before every imported name. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options,
                                                      const char* prefix);
/* The device of nodes that name none. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options,
                                                             const char* device);
/* Whether a name, or the prefix, that the graph already uses gets a suffix in place of an error. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options,
                                                             unsigned char uniquify);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options,
                                                              unsigned char uniquify);

/* Imported nodes that read `source_name`:`source_index` read `replacement`, from the graph. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options,
                                                            const char* source_name,
                                                            int source_index,
                                                            TF_Output replacement);
/* Imported nodes that wait for `source_name` wait for `replacement`, from the graph. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsRemapControlDependency(
    TF_ImportGraphDefOptions* options, const char* source_name, TF_Operation* replacement);
/* Every imported node waits for `oper`, from the graph. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options,
                                                                 TF_Operation* oper);

/* Ask for outputs and operations to be listed in the results, in the order of the calls. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options,
                                                            const char* source_name,
                                                            int source_index);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options,
                                                               const char* source_name);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(
    const TF_ImportGraphDefOptions* options);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(
    const TF_ImportGraphDefOptions* options);

/* The results own the arrays and strings that these functions point to. */
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results,
                                                          int* count, TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results,
                                                             int* count, TF_Operation*** opers);
/* The input mappings whose source is not in the GraphDef. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(
    TF_ImportGraphDefResults* results, int* count, const char*** source_names,
    int** source_indices);

/* Adds the nodes and functions of a serialised GraphDef. `options` may be NULL. An op that the
 * library lacks fails only the runs that need it. On failure the graph is left as it was. */
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options,
                                           TF_Status* status);
/* The same, returning results that the caller deletes; NULL on failure. */
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);
/* The same, for options that ask for exactly `num_outputs` outputs and for no operations. */
TF_CAPI_EXPORT void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Output* outputs, int num_outputs,
                                                            TF_Status* status);

/* ---- Sessions ---- */

typedef struct TF_SessionOptions TF_SessionOptions;

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
/* Sessions run in this process: making one with any target but "" or "local" is TF_UNIMPLEMENTED.
 */
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);
/* Takes the thread counts and the timeout from a serialised ConfigProto, and ignores the rest. */
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                                 TF_Status* status);

/* Runs a graph, and holds the values of its variables and tables. */
typedef struct TF_Session TF_Session;

/* `options` may be NULL. The graph may grow or be deleted afterwards. NULL on failure. */
TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options,
                                         TF_Status* status);

/* Imports the MetaGraph that has exactly these tags into `graph`, which must be empty, and returns
 * a session with its variables restored and its tables filled; NULL on failure. `options`,
 * `run_options` and `meta_graph_def` may be NULL. The last receives the serialised MetaGraphDef. */
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                                        const TF_Buffer* run_options,
                                                        const char* directory,
                                                        const char* const* tags, int num_tags,
                                                        TF_Graph* graph, TF_Buffer* meta_graph_def,
                                                        TF_Status* status);

/* Waits for running calls, and frees the variables and tables. Later runs fail. */
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);
/* Closes the session if it is still open. */
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

/* Feeds `input_values` to `inputs`, runs `targets`, and computes `outputs`. The inputs are neither
 * changed nor kept. `output_values` receives new tensors, which the caller deletes, or NULLs on
 * failure. `run_options` is NULL or a serialised RunOptions, of which the timeout is used.
 * `run_metadata` is NULL or an empty buffer, and stays empty. */
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int num_inputs, const TF_Output* outputs,
                                  TF_Tensor** output_values, int num_outputs,
                                  const TF_Operation* const* targets, int num_targets,
                                  TF_Buffer* run_metadata, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_C_API_H_ */
