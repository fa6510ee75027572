/* Graphs and sessions, with the names, layouts and behaviour of libtensorflow.
 *
 * Rules for every header:
 * - The caller owns what TF_New..., TF_Allocate... and TF_Load... return, and frees it with the
 *   matching delete function, which accepts NULL.
 * - Arguments are borrowed for the call only, unless a comment says otherwise.
 * - A function that can fail takes a TF_Status, or NULL to ignore it. None aborts or throws.
 * - A TF_Buffer that receives a message must be empty, and owns the bytes afterwards.
 * - A function that fills an array writes no more items than its `max_...` argument allows.
 * - Graphs and sessions are safe to use from many threads. Other objects may be read by many
 *   threads or changed by one. Nothing may be deleted while another thread uses it. */
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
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

/* Merges `dims` into what is known of the shape, or fails if they disagree. -1 is an unknown
 * dimension or, as `num_dims`, an unknown rank. Operations made later see the result. */
TF_CAPI_EXPORT void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims,
                                           int num_dims, TF_Status* status);

/* Whether the value follows from constants and static shapes alone. If so, `*result` is a new
 * tensor, which the caller deletes; otherwise it is NULL. */
TF_CAPI_EXPORT unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output,
                                                    TF_Tensor** result, TF_Status* status);

/* Writes the operations and functions as a serialised GraphDef. */
TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status);

/* Write a serialised OpDef, of an op or of one of the graph's functions, and a VersionDef. */
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def,
                                     TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status);
/* A serialised OpList of every op that the library has. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);

/* ---- Building an operation ----
 * The functions without a status keep their first error for TF_FinishOperation to report. All
 * copy what they are given. A description belongs to one thread at a time. */

typedef struct TF_OperationDescription TF_OperationDescription;

/* `op_type` names an op, or one of the graph's functions. Only TF_FinishOperation frees the result.
 */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
                                                        const char* name);
/* Checks the inputs, attributes and static shapes, and adds the operation. On failure it returns
 * NULL and leaves the graph as it was. Either way the description is freed. */
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription* description,
                                                TF_Status* status);
/* The same two functions under other names. No caller can hold a graph's lock. */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                                              const char* name);
TF_CAPI_EXPORT TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* description,
                                                      TF_Status* status);

TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription* description, const char* device);
/* Call one of these for each of the op's arguments, in order. They settle the attributes that give
 * the argument's types and length. */
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription* description, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription* description, const TF_Output* inputs,
                                    int num_inputs);
/* The new operation runs after `input`. */
TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription* description, TF_Operation* input);
/* Records in the attribute "_class" that both belong on one device. */
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription* description, TF_Operation* oper);

/* Giving an attribute two different values is an error. */
TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription* description, const char* name,
                                     const void* value, size_t length);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription* description, const char* name,
                                         const void* const* values, const size_t* lengths,
                                         int num_values);
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription* description, const char* name,
                                  int64_t value);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription* description, const char* name,
                                      const int64_t* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription* description, const char* name,
                                    float value);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription* description, const char* name,
                                        const float* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription* description, const char* name,
                                   unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription* description, const char* name,
                                       const unsigned char* values, int num_values);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription* description, const char* name,
                                   TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription* description, const char* name,
                                       const TF_DataType* values, int num_values);
/* For a function's body: stands for the attribute `placeholder` of each call. */
TF_CAPI_EXPORT void TF_SetAttrPlaceholder(TF_OperationDescription* description, const char* name,
                                          const char* placeholder);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription* description, const char* name,
                                       const char* value, size_t length);
/* -1 is an unknown dimension or, in `num_dims`, an unknown rank. */
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription* description, const char* name,
                                    const int64_t* dims, int num_dims);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription* description, const char* name,
                                        const int64_t* const* dims, const int* num_dims,
                                        int num_shapes);
/* The same from serialised TensorShapeProtos. */
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription* description,
                                               const char* name, const void* proto, size_t length,
                                               TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* description,
                                                   const char* name, const void* const* protos,
                                                   const size_t* lengths, int num_shapes,
                                                   TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription* description, const char* name,
                                     TF_Tensor* value, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription* description, const char* name,
                                         TF_Tensor* const* values, int num_values,
                                         TF_Status* status);
/* An attribute of any kind, from a serialised AttrValue. */
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription* description, const char* name,
                                         const void* proto, size_t length, TF_Status* status);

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
 * An attribute of another kind is TF_INVALID_ARGUMENT, and so is a missing one. But as in
 * libtensorflow, a missing one is TF_NOT_FOUND when asked for as one int, float, bool or type, or
 * as dimensions or tensors. */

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

/* ---- Changing an operation ----
 * Sessions use the change from their next run on. No other thread may read the operation meanwhile.
 * A change that fails, such as one that would close a cycle, leaves the graph as it was. */

/* Makes `input` read `source`, whose dtype and static shape must fit. */
TF_CAPI_EXPORT void TF_UpdateEdge(TF_Graph* graph, TF_Output source, TF_Input input,
                                  TF_Status* status);
/* Makes `oper` run after `input`. */
TF_CAPI_EXPORT void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* oper,
                                                TF_Operation* input);
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* oper);
TF_CAPI_EXPORT void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* oper, const char* device);
/* Takes a serialised AttrValue. The operation may gain outputs, but must keep those that it has. */
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* name,
                               TF_Buffer* value, TF_Status* status);
/* An attribute that the op declares returns to its default, and must have one. */
TF_CAPI_EXPORT void TF_ClearAttr(TF_Graph* graph, TF_Operation* oper, const char* name,
                                 TF_Status* status);
/* Keeps a serialised FullTypeDef, for the operation's NodeDef. */
TF_CAPI_EXPORT void TF_SetFullType(TF_Graph* graph, TF_Operation* oper, const TF_Buffer* full_type);
/* Appends an input, and the matching output, to a While or StatelessWhile. */
TF_CAPI_EXPORT void TF_AddWhileInputHack(TF_Graph* graph, TF_Output source, TF_Operation* loop,
                                         TF_Status* status);

/* The dtypes and shapes behind a resource or variant, as a serialised HandleData. The caller
 * deletes the buffer. NULL if nothing is known. */
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                                             size_t length, TF_Status* status);
/* Changes nothing, since every op has a shape function. */
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool require);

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

/* As TF_GraphImportGraphDefWithResults. In libtensorflow the buffer points to one of its own C++
 * objects; here it holds a serialised GraphDef. */
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options,
    TF_Status* status);

/* ---- Functions ---- */

/* A subgraph with arguments and results. It is independent of the graph that it came from. */
typedef struct TF_Function TF_Function;
/* There are none. Pass NULL. */
typedef struct TF_FunctionOptions TF_FunctionOptions;

/* Copies `opers` into a function that the caller deletes; NULL on failure. With `num_opers` at -1
 * it copies every operation but those of `inputs`, which must then have one output each. Whatever
 * the copied operations read must be among them or in `inputs`. References cannot be inputs or
 * outputs. `output_names` and `description` may be NULL. `append_hash` adds a hash of the
 * definition to the name. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, const TF_FunctionOptions* options,
    const char* description, TF_Status* status);
/* The same, with operations that run in every call even if no result needs them. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int num_opers,
    const TF_Operation* const* opers, int num_inputs, const TF_Output* inputs, int num_outputs,
    const TF_Output* outputs, const char* const* output_names, int num_control_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);
/* Reads a serialised FunctionDef. The caller deletes the result; NULL on failure. */
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t length,
                                                         TF_Status* status);
/* Graphs and contexts that were given the function keep it. */
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function* function);

/* The function owns the text. */
TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function* function);
/* Writes a serialised FunctionDef. */
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def,
                                             TF_Status* status);
/* The function's own attributes, as serialised AttrValues. Setting one does not change the graphs
 * that already have the function. */
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name,
                                                 const void* proto, size_t length,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name,
                                                 TF_Buffer* value, TF_Status* status);

/* Adds `function`, whose name can then be an op type, and `gradient` unless it is NULL. Adding the
 * same again does nothing. Another function of that name, or another gradient, is an error. */
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function,
                                         const TF_Function* gradient, TF_Status* status);
TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph* graph);
/* Returns how many it wrote. The caller deletes each. */
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int max_functions,
                                        TF_Status* status);

/* ---- While loops ---- */

/* The caller builds the condition and the body in the two graphs, from their `ninputs` inputs, and
 * then sets `cond_output`, `body_outputs` and `name`. The library owns the graphs and arrays. */
typedef struct TF_WhileParams {
  const int ninputs;

  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output; /* A bool scalar. */

  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;

  const char* name; /* The prefix of the loop's operations. */
} TF_WhileParams;

/* Starts a loop whose variables begin as `inputs`. After success, call one of the next two once. */
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int num_inputs,
                                          TF_Status* status);
/* Adds the loop to the graph and writes its `ninputs` final values, or fails and leaves the graph
 * as it was. Either way it frees what `params` points to. */
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status,
                                   TF_Output* outputs);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams* params);

/* ---- Gradients ---- */

/* Adds operations for the derivatives of the sum of `y` with respect to each of `x`, and writes
 * their `nx` outputs to `dy`. `dx` has a weight for each of `y`, or is NULL for ones. The names
 * start with "gradients/", "gradients_1/" and so on. On failure the graph is left as it was. */
TF_CAPI_EXPORT void TF_AddGradients(TF_Graph* graph, TF_Output* y, int ny, TF_Output* x, int nx,
                                    TF_Output* dx, TF_Status* status, TF_Output* dy);
/* The same under "`prefix`/", which no operation may use yet. NULL chooses as above. */
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y,
                                              int ny, TF_Output* x, int nx, TF_Output* dx,
                                              TF_Status* status, TF_Output* dy);

/* ---- Sessions ---- */

typedef struct TF_SessionOptions TF_SessionOptions;

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);
/* Sessions run in this process: making one with any target but "" or "local" is TF_UNIMPLEMENTED.
 */
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);
/* Takes the thread count, the timeout and the number of CPU devices from a serialised ConfigProto,
 * and ignores the rest. */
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

/* Waits for running calls, and frees the variables, tables and kept tensors. Loops that still run
 * after a second are cancelled. Later runs fail. */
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

/* Checks that the session is open. Sessions see new operations without being told. */
TF_CAPI_EXPORT void TF_ExtendSession(TF_Session* session, TF_Status* status);

/* ---- Partial runs ---- */

/* Declares all that the calls of one partial run will feed, fetch and run. The caller frees
 * `*handle` with TF_DeletePRunHandle. */
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs,
                                        int num_inputs, const TF_Output* outputs, int num_outputs,
                                        const TF_Operation* const* targets, int num_targets,
                                        const char** handle, TF_Status* status);
/* Continues the run. Each input is fed once and each output is fetched once, and no operation runs
 * twice. Tensors are owned as in TF_SessionRun. */
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                                   TF_Tensor* const* input_values, int num_inputs,
                                   const TF_Output* outputs, TF_Tensor** output_values,
                                   int num_outputs, const TF_Operation* const* targets,
                                   int num_targets, TF_Status* status);
/* Also frees what an unfinished run holds. */
TF_CAPI_EXPORT void TF_DeletePRunHandle(const char* handle);

/* ---- The deprecated session ----
 * It has a graph of its own, and takes names in place of operations. The rules for threads and
 * tensors are those of TF_Session. */

typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_CAPI_EXPORT TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options,
                                                             TF_Status* status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
/* Closes every session of the process, of both kinds, and so frees their resources. */
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions* options, const char** containers,
                             int num_containers, TF_Status* status);
/* Adds the nodes of a serialised GraphDef, which may read those that were added before. */
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession* session, const void* graph_def,
                                   size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options,
                           const char** input_names, TF_Tensor** inputs, int num_inputs,
                           const char** output_names, TF_Tensor** outputs, int num_outputs,
                           const char** target_names, int num_targets, TF_Buffer* run_metadata,
                           TF_Status* status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names,
                                 int num_inputs, const char** output_names, int num_outputs,
                                 const char** target_names, int num_targets, const char** handle,
                                 TF_Status* status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession* session, const char* handle,
                            const char** input_names, TF_Tensor** inputs, int num_inputs,
                            const char** output_names, TF_Tensor** outputs, int num_outputs,
                            const char** target_names, int num_targets, TF_Status* status);

/* ---- Devices ---- */

typedef struct TF_DeviceList TF_DeviceList;

/* The caller deletes the list, which may outlive the session. */
TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session,
                                                              TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);

TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);
/* The list owns the strings. An index out of range is TF_INVALID_ARGUMENT. */
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index,
                                             TF_Status* status);
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index,
                                                TF_Status* status);
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index,
                                                 TF_Status* status);

/* ---- API definitions and kernels ---- */

/* What generators of bindings know of each op: its public names, visibility and documentation. */
typedef struct TF_ApiDefMap TF_ApiDefMap;

/* Starts each op of a serialised OpList with the ApiDef that its OpDef implies. */
TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap* map);
/* Merges in an ApiDefs message in text format. After the first TF_ApiDefMapGet it is
 * TF_FAILED_PRECONDITION. */
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length,
                                    TF_Status* status);
/* A serialised ApiDef, which the caller deletes; NULL if there is no such op. */
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t length,
                                          TF_Status* status);

/* A serialised KernelList, with one CPU entry for each op. The caller deletes it. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op_type, TF_Status* status);

/* ---- Logging ---- */

/* `listener` is called, on any thread and until the process ends, with what PrintV2 would
 * have written to a standard stream.
 */
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char*));

/* ---- Plug-ins and servers ----
 * These need TensorFlow's own C++ internals. Each reports TF_UNIMPLEMENTED, or returns nothing. */

typedef struct TF_Library TF_Library;

TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library* library);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library* library);
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char* path, TF_Status* status);

typedef struct TF_Server TF_Server;

TF_CAPI_EXPORT TF_Server* TF_NewServer(const void* server_def, size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStop(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT const char* TF_ServerTarget(TF_Server* server);
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server* server);

#ifdef __cplusplus
}
#endif

#endif /* TENSORFLOW_C_C_API_H_ */
