/* Differentiation beyond TF_AddGradients: sparse results, tapes and custom gradients.
 * docs/gradients.md has examples.
 *
 * Tensors of floating, complex, resource and variant dtypes carry gradients. The gradient of a
 * resource handle is that of its variable. Asking for a gradient through an op that has no rule
 * gives TF_NOT_FOUND, and the message names the op. */
#ifndef TENON_GRADIENTS_H_
#define TENON_GRADIENTS_H_

#include <stdbool.h>

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

struct TFE_Context;
struct TFE_TensorHandle;

typedef enum TN_GradientKind {
  TN_GRADIENT_MISSING = 0, /* No rule, or no such op. */
  TN_GRADIENT_STOPS = 1,   /* The op is not differentiable: gradients stop at it. */
  TN_GRADIENT_RULE = 2
} TN_GradientKind;

/* Safe from any thread. */
TF_CAPI_EXPORT extern TN_GradientKind TN_OpGradientKind(const char* op_type);

/* Graphs. */

/* No gradient if values.oper is NULL, and dense if indices.oper is. Otherwise it is zeros of
 * dense_shape, with values[i] added to row indices[i]. Indices may repeat. */
typedef struct TN_GraphGradient {
  TF_Output values;
  TF_Output indices;
  TF_Output dense_shape;
} TN_GraphGradient;

/* Adds nodes for the gradients of the sum of `ys` with respect to each of `xs`, and writes them to
 * `results`. An x that no y depends on gets no gradient. `grad_ys` weighs the ys; where it is NULL
 * or holds no gradient, ones stand in. Gradients reach the tensors in `stops`, but go no further.
 * New nodes are named "<prefix>/...", with suffixes where those names are taken; a NULL prefix is
 * "gradients". Calls, branches and loops on the way may change in place: they get other functions
 * and more inputs and outputs, and their old outputs keep their meaning.
 *
 * On failure the graph is as it was, unless a custom gradient has been called. Other threads may
 * use the graph, and wait while this does. */
TF_CAPI_EXPORT extern void TN_AddGradients(TF_Graph* graph, const char* prefix, const TF_Output* ys,
                                           const TN_GraphGradient* grad_ys, int num_ys,
                                           const TF_Output* xs, int num_xs, const TF_Output* stops,
                                           int num_stops, TN_GraphGradient* results,
                                           TF_Status* status);

/* Custom gradients in graphs and functions. A node whose string attribute "_gradient_op_type" is a
 * registered name is differentiated by that name's callback. Failing that, the name of an op
 * selects that op's rule. A call's attribute that names neither is ignored, as TensorFlow's exports
 * need. */

/* What a callback is asked. It and all that it points to are valid until the callback returns. */
typedef struct TN_GradientRequest {
  /* The node. It lies in `graph`, unless `in_function`: then it is in a copy of a function's body,
   * `graph` is the body of the backward function, and TN_GradientImport links the two. */
  TF_Operation* oper;
  bool in_function;
  /* Where to add nodes. It is not locked. */
  TF_Graph* graph;
  /* One for each output of `oper`, in `graph`. An output without a gradient has none. */
  const TN_GraphGradient* output_gradients;
  /* One for each input of `oper`. The callback fills in `input_gradients`, which start as none. */
  const bool* needed;
  TN_GraphGradient* input_gradients;
} TN_GradientRequest;

/* It runs on the thread that asked for gradients. It fails by setting `status`. */
typedef void (*TN_GraphGradientFn)(void* data, TN_GradientRequest* request, TF_Status* status);

/* Registers a name for the whole process, replacing any earlier callback. `free_data`, unless NULL,
 * is called once, when the callback can no longer run, also on failure. A function's gradient is
 * built once, so register before it is first differentiated. Safe from any thread. */
TF_CAPI_EXPORT extern void TN_RegisterGradient(const char* name, TN_GraphGradientFn callback,
                                               void* data, void (*free_data)(void*),
                                               TF_Status* status);
/* Does nothing if the name is not registered. Safe from any thread. */
TF_CAPI_EXPORT extern void TN_UnregisterGradient(const char* name);

/* For callbacks only. Each gives a tensor of request->graph. */

/* Stands for a tensor of the graph that holds request->oper. */
TF_CAPI_EXPORT extern TF_Output TN_GradientImport(TN_GradientRequest* request, TF_Output tensor,
                                                  TF_Status* status);
/* The same by name: "node:index", as it was in the graph that the function was made from, or as
 * it is in a FunctionDef that was read. */
TF_CAPI_EXPORT extern TF_Output TN_GradientImportByName(TN_GradientRequest* request,
                                                        const char* name, TF_Status* status);
/* Stands for an eager tensor, which stays the caller's. A graph that holds a resource in this way
 * keeps it alive, and cannot be exported. */
TF_CAPI_EXPORT extern TF_Output TN_GradientImportEager(TN_GradientRequest* request,
                                                       struct TFE_TensorHandle* tensor,
                                                       TF_Status* status);
/* An output's gradient made dense, or zeros if it has none. */
TF_CAPI_EXPORT extern TF_Output TN_GradientDenseOutput(TN_GradientRequest* request, int output,
                                                       TF_Status* status);
/* Adds a call of `function`, which stays the caller's, and returns the call's node. */
TF_CAPI_EXPORT extern TF_Operation* TN_GradientCall(TN_GradientRequest* request,
                                                    const TF_Function* function,
                                                    const TF_Output* inputs, int num_inputs,
                                                    TF_Status* status);

/* Tapes. A tape records the eager ops and function calls that its thread executes between
 * TN_TapeBegin and TN_TapeEnd, if an input is watched or was computed from one that is. Tapes nest,
 * and one that records while another computes gradients gives higher orders. Tensors are told apart
 * by handle, so watch the very handle that ops are given. One thread at a time may use a tape. */

typedef struct TN_Tape TN_Tape;

/* As TN_GraphGradient, with NULL for what is absent. */
typedef struct TN_EagerGradient {
  struct TFE_TensorHandle* values;
  struct TFE_TensorHandle* indices;
  struct TFE_TensorHandle* dense_shape;
} TN_EagerGradient;

/* The caller deletes the tape. Unless it is `persistent` it gives gradients once, and frees what it
 * kept as it does so. With `watch_accessed_variables` it heeds TN_TapesNoteVariable. */
TF_CAPI_EXPORT extern TN_Tape* TN_NewTape(struct TFE_Context* context, bool persistent,
                                          bool watch_accessed_variables, TF_Status* status);
/* Ends its recording, if need be. NULL is allowed. Safe from any thread. */
TF_CAPI_EXPORT extern void TN_DeleteTape(TN_Tape* tape);

/* Changes whether later calls of TN_TapeGradient keep the record. */
TF_CAPI_EXPORT extern void TN_TapeSetPersistent(TN_Tape* tape, bool persistent);

/* Starts or resumes recording on this thread. TF_FAILED_PRECONDITION if it is recording. */
TF_CAPI_EXPORT extern void TN_TapeBegin(TN_Tape* tape, TF_Status* status);
/* Call it on the thread that began. Tapes may end in any order. TF_FAILED_PRECONDITION if it is not
 * recording. */
TF_CAPI_EXPORT extern void TN_TapeEnd(TN_Tape* tape, TF_Status* status);

/* The tensor stays the caller's. One whose dtype carries no gradients is ignored. */
TF_CAPI_EXPORT extern void TN_TapeWatch(TN_Tape* tape, struct TFE_TensorHandle* tensor,
                                        TF_Status* status);
/* The resource handles that the tape watches, in the order in which it first did. Writes up to
 * `max_handles` new handles, which the caller deletes, and returns how many there are in all. They
 * serve as sources. */
TF_CAPI_EXPORT extern int TN_TapeWatchedVariables(TN_Tape* tape, struct TFE_TensorHandle** handles,
                                                  int max_handles, TF_Status* status);

/* Writes to `results` the gradients of the sum of `targets` with respect to each of `sources`, as
 * new handles that the caller deletes; on failure, none. A source that is unwatched, or that no
 * target depends on, gets no gradient. `target_gradients` is as `grad_ys` above, and stays the
 * caller's. A tape that is not persistent ends its recording, and a second call on it gives
 * TF_FAILED_PRECONDITION. */
TF_CAPI_EXPORT extern void TN_TapeGradient(TN_Tape* tape, struct TFE_TensorHandle* const* targets,
                                           const TN_EagerGradient* target_gradients,
                                           int num_targets, struct TFE_TensorHandle* const* sources,
                                           int num_sources, TN_EagerGradient* results,
                                           TF_Status* status);

/* These concern the tapes that are recording on the calling thread. */

/* Whether there is one, and they are not paused. */
TF_CAPI_EXPORT extern bool TN_TapesAreRecording(void);
/* Whether one would record an op with these inputs. */
TF_CAPI_EXPORT extern bool TN_TapesWouldRecord(struct TFE_TensorHandle* const* inputs,
                                               int num_inputs);
/* While paused they record nothing, and neither do those that begin. Returns the earlier setting.
 */
TF_CAPI_EXPORT extern bool TN_TapesSetPaused(bool paused);
/* Call it before reading a trainable variable, or calling a function that does: those that watch
 * accessed variables then watch `handle`, which stays the caller's. */
TF_CAPI_EXPORT extern void TN_TapesNoteVariable(struct TFE_TensorHandle* handle, TF_Status* status);

/* Computes the gradients of the inputs from those of the outputs, which it borrows. An output
 * without a gradient has none. `input_gradients` start as none, and the tape deletes each handle
 * that is put there, even on failure. It may execute ops and use other tapes. It fails by setting
 * `status`, which TN_TapeGradient then reports. */
typedef void (*TN_EagerGradientFn)(void* data, const TN_EagerGradient* output_gradients,
                                   int num_outputs, const bool* needed,
                                   TN_EagerGradient* input_gradients, int num_inputs,
                                   TF_Status* status);

/* Records that `outputs` were computed from `inputs`, with this gradient, in place of whatever was
 * recorded of how they were. The handles stay the caller's. `free_data`, unless NULL, is called
 * once, when no tape needs the callback any more, also on failure. */
TF_CAPI_EXPORT extern void TN_TapesRecordCustom(struct TFE_TensorHandle* const* inputs,
                                                int num_inputs,
                                                struct TFE_TensorHandle* const* outputs,
                                                int num_outputs, TN_EagerGradientFn callback,
                                                void* data, void (*free_data)(void*),
                                                TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENON_GRADIENTS_H_ */
