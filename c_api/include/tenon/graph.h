/* What a front end needs to trace functions and to build graphs, beyond libtensorflow's API. The
 * rules at the top of c_api.h hold here too. */
#ifndef TENON_GRAPH_H_
#define TENON_GRAPH_H_

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The op table ----
 * All of it is static, and any thread may read it. An absent name is "", never NULL. */

typedef struct TN_Shape {
  int num_dims;        /* -1 for an unknown rank. */
  const int64_t* dims; /* -1 for an unknown dimension. */
} TN_Shape;

/* `count` values, in the one array that suits the attribute's type. */
typedef struct TN_AttrValues {
  int count;
  const int64_t* ints; /* Also bools and types. */
  const float* floats;
  const TF_StringView* strings; /* Also the names of functions. */
  const TN_Shape* shapes;
  const TF_Tensor* const* tensors;
} TN_AttrValues;

typedef struct TN_OpAttr {
  const char* name;
  TF_AttrType type;
  bool is_list;
  bool has_default;
  bool has_minimum;
  int64_t minimum; /* Of an int, or of a list's length. */
  TN_AttrValues default_value;
  TN_AttrValues allowed; /* Types or strings. If there are none, all are allowed. */
} TN_OpAttr;

typedef struct TN_OpArg {
  const char* name;
  TF_DataType type; /* 0 unless it is fixed. */
  const char* type_attr;
  const char* number_attr;
  const char* type_list_attr;
  bool is_ref;
} TN_OpArg;

typedef struct TN_OpInfo {
  const char* name;
  int num_inputs;
  const TN_OpArg* inputs;
  int num_outputs;
  const TN_OpArg* outputs;
  int num_attrs;
  const TN_OpAttr* attrs;
  bool is_stateful;
} TN_OpInfo;

/* The sorted names of all ops. The caller deletes the list. */
TF_CAPI_EXPORT TN_Strings* TN_OpNames(void);
/* NULL if there is no such op. Only the ops that are asked for cost any time. */
TF_CAPI_EXPORT const TN_OpInfo* TN_FindOp(const char* name);

/* ---- Building and changing operations ---- */

/* Frees a description without adding its operation. */
TF_CAPI_EXPORT void TN_AbortOperation(TF_OperationDescription* description);
/* Sets an attribute of type list(func). */
TF_CAPI_EXPORT void TN_SetAttrFuncNameList(TF_OperationDescription* description, const char* name,
                                           const char* const* functions, int num_functions);

/* Describes a change to `oper`, which TF_FinishOperation then makes in place, wholly or not at all.
 * `op_type` is the new op, or NULL to keep it. Attributes and the device replace the present ones.
 * Inputs and control inputs are appended, and the attributes that describe the inputs follow. The
 * operation may gain outputs, but must keep those that it has. This is how a call is pointed at a
 * function that returns more. The rules for changing an operation in c_api.h hold. */
TF_CAPI_EXPORT TF_OperationDescription* TN_NewRewrite(TF_Operation* oper, const char* op_type);

/* Operations are numbered from 0 in order of creation, so those that a call such as TF_AddGradients
 * added can be visited by starting TF_GraphNextOperation at the earlier count. */
TF_CAPI_EXPORT int TN_GraphNumOperations(TF_Graph* graph);
TF_CAPI_EXPORT int TN_OperationId(TF_Operation* oper);

/* Whether the op, or any function that it calls, is stateful in TensorFlow's sense. */
TF_CAPI_EXPORT bool TN_OperationIsStateful(TF_Operation* oper);

/* The elements of an integer vector, read as a shape, as far as static inference knows them: -1
 * stands for the rest. Returns the vector's length, or -1 if even that is unknown. */
TF_CAPI_EXPORT int TN_GraphGetValueAsShape(TF_Graph* graph, TF_Output output, int64_t* dims,
                                           int max_dims, TF_Status* status);

/* ---- Handle data ----
 * The dtypes and shapes behind a resource or variant. Inference carries them through calls,
 * branches and loops, and they survive TF_GraphToFunction, export and import. */

typedef struct TN_HandleType {
  TF_DataType type;
  TN_Shape shape;
} TN_HandleType;

typedef struct TN_HandleData {
  int count; /* 0 if nothing is known. */
  const TN_HandleType* items;
} TN_HandleData;

/* The caller deletes the result; NULL on failure. */
TF_CAPI_EXPORT TN_HandleData* TN_GraphGetHandleData(TF_Graph* graph, TF_Output output,
                                                    TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteHandleData(TN_HandleData* data);
/* Replaces what is known. Operations made later see the result. */
TF_CAPI_EXPORT void TN_GraphSetHandleData(TF_Graph* graph, TF_Output output,
                                          const TN_HandleType* items, int count, TF_Status* status);

/* ---- Functions ----
 * A function that comes from a graph remembers the functions of that graph that it calls, directly
 * or not. Definitions are shared, never copied, and each is freed with its last user. */

/* Adds the function and all that it remembers, or fails and adds none. */
TF_CAPI_EXPORT void TN_GraphAddFunction(TF_Graph* graph, const TF_Function* function,
                                        TF_Status* status);
/* The sorted names of the graph's functions. The caller deletes the list. */
TF_CAPI_EXPORT TN_Strings* TN_GraphFunctionNames(TF_Graph* graph);
/* The caller deletes the result. NULL and TF_NOT_FOUND if there is none. */
TF_CAPI_EXPORT TF_Function* TN_GraphFindFunction(TF_Graph* graph, const char* name,
                                                 TF_Status* status);

TF_CAPI_EXPORT bool TN_FunctionIsStateful(const TF_Function* function);
/* Write the types of the arguments or results, and return how many there are. A type that depends
 * on an attribute is 0. */
TF_CAPI_EXPORT int TN_FunctionInputTypes(const TF_Function* function, TF_DataType* types,
                                         int max_types);
TF_CAPI_EXPORT int TN_FunctionOutputTypes(const TF_Function* function, TF_DataType* types,
                                          int max_types);

/* Copies the function's body into `graph`, which must be empty, with a Placeholder for each
 * argument, and adds the functions that it remembers. The arrays have room for all its arguments
 * and results. The function must declare no attributes. */
TF_CAPI_EXPORT void TN_FunctionToGraph(const TF_Function* function, TF_Graph* graph,
                                       TF_Output* inputs, TF_Output* outputs, TF_Status* status);

/* ---- Export ---- */

/* As TF_GraphToGraphDef, with the static shapes in "_output_shapes" on every node, those of
 * functions included, and in "_input_shapes" on the functions. */
TF_CAPI_EXPORT void TN_GraphToGraphDefWithShapes(TF_Graph* graph, TF_Buffer* graph_def,
                                                 TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENON_GRAPH_H_ */
