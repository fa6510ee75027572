/* What Tenon adds to the C API of libtensorflow. The rules at the top of c_api.h hold here too. */
#ifndef TENON_TENON_H_
#define TENON_TENON_H_

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of these headers, and of the library that is loaded. The text is static. */
#define TN_VERSION "0.1.0"
TF_CAPI_EXPORT const char* TN_Version(void);

/* A name such as "float32", as in TensorFlow's Python API; "invalid" if there is none. Static. */
TF_CAPI_EXPORT const char* TN_DataTypeName(TF_DataType type);

/* The bytes that the whole process holds in tensors, packed weights, arenas and scratch memory.
 * Graphs, and elements that the caller allocated, are not counted. */
TF_CAPI_EXPORT int64_t TN_BytesInUse(void);

/* ---- Lists of strings ---- */

typedef struct TN_Strings TN_Strings;

TF_CAPI_EXPORT void TN_DeleteStrings(TN_Strings* strings);
TF_CAPI_EXPORT int TN_StringsCount(const TN_Strings* strings);
/* The list owns the text. NULL if `index` is out of range. */
TF_CAPI_EXPORT const char* TN_StringsAt(const TN_Strings* strings, int index);

/* ---- Session options ---- */

/* The most threads that one run uses, the caller's included. 0, the default, means every core. */
TF_CAPI_EXPORT void TN_SessionOptionsSetThreads(TF_SessionOptions* options, int threads);
/* False runs the graph as written, with no folding, fusion or planned memory. */
TF_CAPI_EXPORT void TN_SessionOptionsSetOptimize(TF_SessionOptions* options, bool optimize);
/* The most memory that the session may hold and its runs use. Past it, loading or running fails
 * with TF_RESOURCE_EXHAUSTED. 0, the default, leaves it to TENON_MEMORY_LIMIT_MB. */
TF_CAPI_EXPORT void TN_SessionOptionsSetMemoryLimit(TF_SessionOptions* options, int64_t bytes);

/* ---- Untrusted models ----
 * A loaded SavedModel's nodes read only under its folder, and otherwise touch only paths that a run
 * is fed or that the options of the load allow. All else fails with TF_PERMISSION_DENIED. */

/* Lets the model read and write a file, a checkpoint's prefix, or all under a folder. Repeatable.
 */
TF_CAPI_EXPORT void TN_SessionOptionsAllowPath(TF_SessionOptions* options, const char* path);
/* True lets the model touch any file, as TENON_TRUST_MODELS=1 does. */
TF_CAPI_EXPORT void TN_SessionOptionsSetTrustModel(TF_SessionOptions* options, bool trust);

/* The text with control characters, and bytes that are not UTF-8, written as \xNN. The messages of
 * statuses are like that already. The caller deletes the buffer. NULL on failure. */
TF_CAPI_EXPORT TF_Buffer* TN_EscapeText(const char* text, size_t length);

/* One model's rules, for a front end that imports the model's nodes itself. Serialised nodes do not
 * carry them. The nodes keep the rules alive, so the caller may delete this at any time. */
typedef struct TN_Confinement TN_Confinement;

/* For the model in `directory`. `options` may be NULL. NULL on failure. */
TF_CAPI_EXPORT TN_Confinement* TN_NewConfinement(const char* directory,
                                                 const TF_SessionOptions* options,
                                                 TF_Status* status);
/* Until this is called on a new one, feeding a path does not allow it. */
TF_CAPI_EXPORT void TN_ConfinementFinishLoading(TN_Confinement* confinement);
/* Those of a session that was loaded from a SavedModel, and NULL for any other. */
TF_CAPI_EXPORT TN_Confinement* TN_SessionConfinement(const TF_Session* session);
TF_CAPI_EXPORT void TN_DeleteConfinement(TN_Confinement* confinement);

/* Confines the nodes and functions that are imported. NULL ends that. */
TF_CAPI_EXPORT void TN_ImportGraphDefOptionsSetConfinement(TF_ImportGraphDefOptions* options,
                                                           const TN_Confinement* confinement);
/* As TF_FunctionImportFunctionDef. The strings that the caller passes to the function count as fed,
 * except its last `num_own_inputs` arguments, whose values come from the model. */
TF_CAPI_EXPORT TF_Function* TN_ImportConfinedFunction(const void* function_def, size_t length,
                                                      const TN_Confinement* confinement,
                                                      int num_own_inputs, TF_Status* status);

/* ---- Profiles ---- */

/* The steps of the runs that it was given to. Only one run at a time may use it. */
typedef struct TN_Profile TN_Profile;

/* A fused step stands for several nodes. The steps inside a loop or a branch follow it at a greater
 * depth, and its duration includes theirs. The profile owns the strings, until its next run. */
typedef struct TN_ProfileEvent {
  const char* node;
  const char* op;
  const char* output; /* The first output's type and shape. */
  int depth;
  int64_t start_nanos; /* On the monotonic clock. */
  int64_t duration_nanos;
} TN_ProfileEvent;

TF_CAPI_EXPORT TN_Profile* TN_NewProfile(void);
TF_CAPI_EXPORT void TN_DeleteProfile(TN_Profile* profile);
TF_CAPI_EXPORT int TN_ProfileCount(const TN_Profile* profile);
/* All zeros if `index` is out of range. */
TF_CAPI_EXPORT TN_ProfileEvent TN_ProfileAt(const TN_Profile* profile, int index);

/* ---- Stopping a run ----
 * A run stops between two steps, inside loops too, and fails with TF_CANCELLED. */

/* A flag that any thread may raise, once and for good. */
typedef struct TN_Cancellation TN_Cancellation;

TF_CAPI_EXPORT TN_Cancellation* TN_NewCancellation(void);
TF_CAPI_EXPORT void TN_DeleteCancellation(TN_Cancellation* cancellation);
/* Stops the runs that were given it, now or later, and no others. Safe in a signal handler. */
TF_CAPI_EXPORT void TN_Cancel(TN_Cancellation* cancellation);
TF_CAPI_EXPORT bool TN_IsCancelled(const TN_Cancellation* cancellation);

/* From now on, a long session run or eager function on the calling thread calls `poll` on that
 * thread about every 50 ms, and stops if it returns true. `poll` may use the library, but must not
 * close the session that is running. NULL ends this. */
TF_CAPI_EXPORT void TN_SetThreadInterruptPoll(bool (*poll)(void* arg), void* arg);

/* ---- Running with options ---- */

/* Many runs may share one object, unless it has a profile. */
typedef struct TN_RunOptions TN_RunOptions;

TF_CAPI_EXPORT TN_RunOptions* TN_NewRunOptions(void);
TF_CAPI_EXPORT void TN_DeleteRunOptions(TN_RunOptions* options);
/* A run that takes longer fails with TF_DEADLINE_EXCEEDED. 0 leaves the session's own limit. */
TF_CAPI_EXPORT void TN_RunOptionsSetTimeout(TN_RunOptions* options, int64_t milliseconds);
/* Runs add their steps to `profile`, which must outlive them. NULL stops that. */
TF_CAPI_EXPORT void TN_RunOptionsSetProfile(TN_RunOptions* options, TN_Profile* profile);
/* `cancellation` must outlive the runs. NULL makes them uncancellable again. */
TF_CAPI_EXPORT void TN_RunOptionsSetCancellation(TN_RunOptions* options,
                                                 const TN_Cancellation* cancellation);

/* As TF_SessionRun. `options` may be NULL. */
TF_CAPI_EXPORT void TN_SessionRun(TF_Session* session, const TN_RunOptions* options,
                                  const TF_Output* inputs, TF_Tensor* const* input_values,
                                  int num_inputs, const TF_Output* outputs,
                                  TF_Tensor** output_values, int num_outputs,
                                  const TF_Operation* const* targets, int num_targets,
                                  TF_Status* status);

/* ---- Session tensor handles ---- */

/* A resource scalar, as GetSessionHandleV2 gives, for the string that GetSessionHandle gave. Fed in
 * place of any tensor, it stands for the one that the session keeps. NULL on failure. */
TF_CAPI_EXPORT TF_Tensor* TN_NewSessionHandleTensor(const char* handle, size_t length,
                                                    TF_Status* status);

/* ---- Loading without a file system ---- */

/* Where a model's files come from. A path is relative to the model's folder, with `/` between its
 * parts: "variables/variables.index". The functions may be called from many threads at once. */
typedef struct TN_FileSource {
  void* arg;
  /* The file's size in bytes. Sets TF_NOT_FOUND if there is none. */
  int64_t (*size)(void* arg, const char* path, TF_Status* status);
  /* Reads exactly `count` bytes, which lie within the size, or sets an error. */
  void (*read)(void* arg, const char* path, int64_t offset, void* to, size_t count,
               TF_Status* status);
  /* Called once, when nothing more will be read: after a failure, or when the session is deleted,
   * since a run may read an asset. May be NULL. */
  void (*release)(void* arg);
} TN_FileSource;

/* As TF_LoadSessionFromSavedModel. `source` is copied. */
TF_CAPI_EXPORT TF_Session* TN_LoadSessionFromSource(const TF_SessionOptions* options,
                                                    const TF_Buffer* run_options,
                                                    const TN_FileSource* source,
                                                    const char* const* tags, int num_tags,
                                                    TF_Graph* graph, TF_Buffer* meta_graph_def,
                                                    TF_Status* status);

typedef struct TN_MemoryFile {
  const char* path; /* As for TN_FileSource. */
  const void* data;
  size_t size;
} TN_MemoryFile;

/* The same, from files in memory, which are needed only during the call: all but the checkpoint are
 * copied. */
TF_CAPI_EXPORT TF_Session* TN_LoadSessionFromMemory(const TF_SessionOptions* options,
                                                    const TF_Buffer* run_options,
                                                    const TN_MemoryFile* files, int num_files,
                                                    const char* const* tags, int num_tags,
                                                    TF_Graph* graph, TF_Buffer* meta_graph_def,
                                                    TF_Status* status);

/* ---- Tag sets ---- */

typedef struct TN_TagSets TN_TagSets;

/* The tags of each MetaGraph in a SavedModel. The caller deletes them. NULL on failure. */
TF_CAPI_EXPORT TN_TagSets* TN_ReadTagSets(const char* directory, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteTagSets(TN_TagSets* sets);
TF_CAPI_EXPORT int TN_TagSetsCount(const TN_TagSets* sets);
/* `sets` owns the list. NULL if `index` is out of range. */
TF_CAPI_EXPORT const TN_Strings* TN_TagSetsAt(const TN_TagSets* sets, int index);

/* ---- Signatures ----
 * They never change, so any number of threads may use them. */

/* A model's signatures, in order of key. It owns every signature and TN_TensorInfo taken from it.
 */
typedef struct TN_Signatures TN_Signatures;
typedef struct TN_Signature TN_Signature;

/* One input or output. A sparse one named "x" appears as "x/indices", "x/values" and
 * "x/dense_shape"; a ragged one as "x/values", "x/row_splits_0" and so on; any other composite as
 * "x/0", "x/1" and so on. Later versions may add fields at the end. */
typedef struct TN_TensorInfo {
  const char* name;
  const char* tensor_name; /* In the graph, such as "dense/BiasAdd:0". */
  TF_Output output;        /* `oper` is NULL if the graph has no such tensor. */
  TF_DataType type;
  int num_dims;        /* -1 if the rank is unknown. */
  const int64_t* dims; /* -1 for an unknown dimension. */
} TN_TensorInfo;

/* Those of a session from TF_LoadSessionFromSavedModel; none for others. The session owns them. */
TF_CAPI_EXPORT const TN_Signatures* TN_SessionSignatures(const TF_Session* session);
/* Those of a SavedModel, without reading its weights or running anything. The caller deletes them.
 * NULL on failure. */
TF_CAPI_EXPORT TN_Signatures* TN_ReadSignatures(const char* directory, const char* const* tags,
                                                int num_tags, TF_Status* status);
/* One signature, "serving_default", for a graph that has none, such as a frozen one. It computes
 * the named tensors ("node" or "node:index") from the placeholders that they need. With no names,
 * its outputs are the computed tensors that nothing reads. The caller deletes it. NULL on failure.
 */
TF_CAPI_EXPORT TN_Signatures* TN_InferSignatures(TF_Graph* graph, const char* const* output_names,
                                                 int num_outputs, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteSignatures(TN_Signatures* signatures);

TF_CAPI_EXPORT int TN_SignaturesCount(const TN_Signatures* signatures);
/* NULL if `index` is out of range, as for inputs and outputs below. */
TF_CAPI_EXPORT const TN_Signature* TN_SignaturesAt(const TN_Signatures* signatures, int index);
/* If there is none, returns NULL with TF_NOT_FOUND and a message that lists the keys. */
TF_CAPI_EXPORT const TN_Signature* TN_SignaturesFind(const TN_Signatures* signatures,
                                                     const char* key, TF_Status* status);

TF_CAPI_EXPORT const char* TN_SignatureKey(const TN_Signature* signature);
TF_CAPI_EXPORT const char* TN_SignatureMethodName(const TN_Signature* signature);
TF_CAPI_EXPORT int TN_SignatureNumInputs(const TN_Signature* signature);
TF_CAPI_EXPORT const TN_TensorInfo* TN_SignatureInput(const TN_Signature* signature, int index);
TF_CAPI_EXPORT int TN_SignatureNumOutputs(const TN_Signature* signature);
TF_CAPI_EXPORT const TN_TensorInfo* TN_SignatureOutput(const TN_Signature* signature, int index);

/* The sorted op types that the library lacks and that running the signature, or loading the model,
 * may need. The caller deletes the list. NULL on failure. */
TF_CAPI_EXPORT TN_Strings* TN_SignatureUnsupportedOps(const TN_Signature* signature,
                                                      TF_Status* status);
TF_CAPI_EXPORT TN_Strings* TN_SignaturesUnsupportedLoadOps(const TN_Signatures* signatures,
                                                           TF_Status* status);

/* Runs a signature of the session's graph. Tensors are owned as in TF_SessionRun, and `options` may
 * be NULL. Inputs and outputs go by name, in any order; a wrong name's message lists the right
 * ones. An input may be left out if the outputs do not need it or it has a default. Where the names
 * are NULL, the values are all of the signature's, in its order. */
TF_CAPI_EXPORT void TN_SessionRunSignature(
    TF_Session* session, const TN_RunOptions* options, const TN_Signature* signature,
    const char* const* input_names, TF_Tensor* const* input_values, int num_inputs,
    const char* const* output_names, TF_Tensor** output_values, int num_outputs, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENON_TENON_H_ */
