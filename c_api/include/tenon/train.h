/* Checkpoints, writing SavedModels, optimizers, and training a loaded model. The rules at the top
 * of c_api.h hold here too. Unless a function says otherwise, it only borrows its arguments and any
 * thread may call it. Paths are never patterns. Whatever is written is atomic and durable: after a
 * failure or a kill, the old contents or the new ones are there, whole. */
#ifndef TENON_TRAIN_H_
#define TENON_TRAIN_H_

#include "tenon/gradients.h"
#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Saving ---- */

typedef struct TN_SavedItem {
  const char* name;
  /* A tensor, or a resource scalar: a variable, or a table, whose keys are `name` and a suffix. */
  const TF_Tensor* value;
  /* Which part of the named tensor this is, as in "10 2 0,4:-". NULL or empty for the whole. */
  const char* slice;
} TN_SavedItem;

/* An incremental save has the same keys, and variables whole. Only embedding tables write less. */
typedef enum TN_SaveKind {
  TN_SAVE_FULL = 0,
  TN_SAVE_EXPORT = 1,
  TN_SAVE_INCREMENTAL = 2
} TN_SaveKind;

typedef struct TN_SaveOptions {
  TN_SaveKind kind;
  int64_t global_step; /* By which embedding tables evict. Negative if there is none. */
} TN_SaveOptions;

/* Writes `prefix`.index and its data file, creating the last level of their directory if that is
 * missing. `options` may be NULL. */
TF_CAPI_EXPORT void TN_SaveCheckpoint(const char* prefix, const TN_SavedItem* items, int num_items,
                                      const TN_SaveOptions* options, TF_Status* status);
/* Replaces one file, such as a .meta file. */
TF_CAPI_EXPORT void TN_ReplaceFile(const char* path, const void* data, size_t size,
                                   TF_Status* status);

/* ---- Reading and restoring ---- */

/* An open checkpoint, of either format. A later save to its prefix does not disturb it. One thread
 * at a time may use it and the restores prepared from it. */
typedef struct TN_Checkpoint TN_Checkpoint;

/* The checkpoint owns it. A tensor that was saved in slices appears once, with its full shape. */
typedef struct TN_StoredTensor {
  const char* name;
  TF_DataType type;
  int num_dims;
  const int64_t* dims;
} TN_StoredTensor;

TF_CAPI_EXPORT bool TN_CheckpointExists(const char* prefix);
/* The caller deletes it. NULL on failure: TF_NOT_FOUND if there is none. */
TF_CAPI_EXPORT TN_Checkpoint* TN_OpenCheckpoint(const char* prefix, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteCheckpoint(TN_Checkpoint* checkpoint);
TF_CAPI_EXPORT int TN_CheckpointCount(const TN_Checkpoint* checkpoint);
/* In order of name. NULL if `index` is out of range. */
TF_CAPI_EXPORT const TN_StoredTensor* TN_CheckpointAt(const TN_Checkpoint* checkpoint, int index);
/* Any slice can be read, however the tensor was split when it was saved; NULL reads the whole. The
 * checksum is verified. The caller deletes the result. NULL on failure. */
TF_CAPI_EXPORT TF_Tensor* TN_CheckpointRead(TN_Checkpoint* checkpoint, const char* name,
                                            const char* slice, TF_Status* status);

typedef struct TN_RestoreTarget {
  const char* name;
  const TF_Tensor* handle; /* A resource scalar: a variable or a table. */
  const char* slice;       /* As for TN_SavedItem. */
  /* With `has_shape`, what a variable's new value must fit, where -1 stands for any rank or any
   * length. Without it, the shape of its present value, if it has one. */
  bool has_shape;
  int num_dims;
  const int64_t* dims;
  bool reshape; /* Accepts any stored shape that has as many elements. */
} TN_RestoreTarget;

/* Values that have been read and checked, but are not in place yet. */
typedef struct TN_Restore TN_Restore;

/* Changes nothing. A missing key is TF_NOT_FOUND, a wrong dtype or shape TF_INVALID_ARGUMENT and a
 * bad checksum TF_DATA_LOSS; the message names the key. With `allow_missing_tables`, a table that
 * the checkpoint lacks stays as it is. The caller deletes the result, which may outlive
 * `checkpoint`. NULL on failure. */
TF_CAPI_EXPORT TN_Restore* TN_PrepareRestore(TN_Checkpoint* checkpoint,
                                             const TN_RestoreTarget* targets, int num_targets,
                                             bool allow_missing_tables, TF_Status* status);
/* Puts the values in place. A second call does nothing. */
TF_CAPI_EXPORT void TN_CommitRestore(TN_Restore* restore, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteRestore(TN_Restore* restore);

/* ---- Object checkpoints ----
 * The caller numbers its objects as it likes, with the root as 0. */

typedef struct TN_ObjectEdge {
  int parent;
  const char* name;
  int child;
} TN_ObjectEdge;

/* It counts only if the optimizer and the variable can both be reached from the root. */
typedef struct TN_ObjectSlot {
  int optimizer;
  int variable;
  const char* name;
  int slot;
} TN_ObjectSlot;

typedef struct TN_ObjectValue {
  int object;
  const char* attribute;   /* "VARIABLE_VALUE" for a variable, "table" for a table. */
  const char* full_name;   /* What a name-based checkpoint would call it. May be NULL. */
  const TF_Tensor* handle; /* Needed only by TN_SaveObjects and TN_RestoreObjects. */
} TN_ObjectValue;

typedef struct TN_Objects {
  int num_objects;
  const TN_ObjectEdge* edges; /* Those of one parent count in this order. */
  int num_edges;
  const TN_ObjectSlot* slots;
  int num_slots;
  const TN_ObjectValue* values;
  int num_values;
} TN_Objects;

#define TN_OBJECT_GRAPH_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"

/* Numbers the objects as a checkpoint does, into `node_ids`: -1 for one that cannot be reached.
 * Fills the empty buffer `object_graph` with the TrackableObjectGraph to store under
 * TN_OBJECT_GRAPH_KEY. Returns each value's key, or "" for one that cannot be reached; the caller
 * deletes the list. NULL on failure. */
TF_CAPI_EXPORT TN_Strings* TN_LayOutObjects(const TN_Objects* objects, int* node_ids,
                                            TF_Buffer* object_graph, TF_Status* status);
/* Pairs object 0 with the stored node `root_id`, and the others by the names of edges and slots.
 * Writes each object's stored node to `node_ids`, or -1. */
TF_CAPI_EXPORT void TN_MatchObjects(const TN_Objects* objects, const TF_Buffer* object_graph,
                                    int root_id, int* node_ids, TF_Status* status);

/* Writes what tf.train.Checkpoint reads. `options` may be NULL. */
TF_CAPI_EXPORT void TN_SaveObjects(const char* prefix, const TN_Objects* objects,
                                   const TN_SaveOptions* options, TF_Status* status);
/* Restores every value, or none. One that the checkpoint lacks is TF_NOT_FOUND, unless
 * `allow_partial` is set. */
TF_CAPI_EXPORT void TN_RestoreObjects(const char* prefix, const TN_Objects* objects,
                                      bool allow_partial, TF_Status* status);

/* ---- The `checkpoint` state file ----
 * A NULL `filename` stands for "checkpoint". Times are Unix seconds. */

typedef struct TN_CheckpointState {
  const char* latest;
  const char* const* paths; /* Oldest first. */
  int num_paths;
  const double* timestamps; /* One for each path, or NULL. */
  double last_preserved;    /* When the last checkpoint that is kept for good was saved, or 0. */
} TN_CheckpointState;

/* Only for those that the functions below return. */
TF_CAPI_EXPORT void TN_DeleteCheckpointState(TN_CheckpointState* state);
/* Relative paths come back joined to `directory`. NULL with TF_OK if the file is missing or does
 * not parse; TF_INVALID_ARGUMENT if it names no checkpoint. */
TF_CAPI_EXPORT TN_CheckpointState* TN_ReadCheckpointState(const char* directory,
                                                          const char* filename, TF_Status* status);
/* Paths are written relative to `directory` if they are relative, or if `relative_paths` is set.
 * `latest` is added to the list unless it comes last there. */
TF_CAPI_EXPORT void TN_WriteCheckpointState(const char* directory, const char* filename,
                                            const TN_CheckpointState* state, bool relative_paths,
                                            TF_Status* status);
/* A list that holds the latest checkpoint's prefix, or nothing if there is no such checkpoint. The
 * caller deletes it. NULL on failure. */
TF_CAPI_EXPORT TN_Strings* TN_LatestCheckpoint(const char* directory, const char* filename,
                                               TF_Status* status);
/* Removes what it can of a checkpoint, with `prefix`.`meta_suffix` unless that is NULL. */
TF_CAPI_EXPORT void TN_RemoveCheckpoint(const char* prefix, const char* meta_suffix,
                                        TF_Status* status);

typedef struct TN_Retention {
  int max_to_keep;           /* 0 keeps all. */
  double keep_every_n_hours; /* Spares one checkpoint in each such span. 0 spares none. */
  const char* filename;
  const char* meta_suffix;
  bool relative_paths;
  /* As a Saver does: the file has no times, and the spans have fixed ends. */
  bool is_saver;
} TN_Retention;

/* The checkpoints in the state file that may still be pruned, or an empty state if there is no
 * file: where a CheckpointManager starts. The caller deletes it. NULL on failure. */
TF_CAPI_EXPORT TN_CheckpointState* TN_ResumeCheckpointState(const char* directory, double now,
                                                            TF_Status* status);
/* Call it once `prefix` is saved. Adds it to `before`, writes the state file beside it, and then
 * removes the checkpoints that `retention` lets go. The caller deletes the new state. NULL on
 * failure. */
TF_CAPI_EXPORT TN_CheckpointState* TN_RecordCheckpoint(const TN_CheckpointState* before,
                                                       const char* prefix, double now,
                                                       const TN_Retention* retention,
                                                       TF_Status* status);

/* ---- Writing SavedModels ----
 * Missing directories are created. A model that is there already is replaced, and other files in
 * its directory stay. */

typedef struct TN_Asset {
  const char* source;   /* The file to copy. */
  const char* filename; /* Under assets/. */
} TN_Asset;

/* `meta_graph_def` is serialised, and `items` become the checkpoint that its SaverDef restores. */
TF_CAPI_EXPORT void TN_WriteSavedModel(const char* directory, const TF_Buffer* meta_graph_def,
                                       const TN_SavedItem* items, int num_items,
                                       const TN_Asset* assets, int num_assets, TF_Status* status);
/* Saves a loaded model again: its files as they were loaded, with the present values of its
 * variables and tables. Nodes that were added since are left out. Other threads may keep running
 * the session. `directory` may be the one that it came from. */
TF_CAPI_EXPORT void TN_SessionSave(TF_Session* session, const char* directory, TF_Status* status);
/* Fills the empty buffer as TF_LoadSessionFromSavedModel would have, even if the model's directory
 * has since been removed or replaced. A loader that may never need it thus keeps no copy. */
TF_CAPI_EXPORT void TN_SessionMetaGraph(TF_Session* session, TF_Buffer* meta_graph_def,
                                        TF_Status* status);
/* Fills the empty buffer with a MetaGraphDef, also of a model in the text format, and loads
 * nothing. `index` is its place among TN_ReadTagSets. */
TF_CAPI_EXPORT void TN_ReadMetaGraph(const char* directory, int index, TF_Buffer* meta_graph_def,
                                     TF_Status* status);

/* Runs a loaded model's own restore op on another checkpoint with the same keys. An incremental one
 * updates the embedding tables. Other threads may keep running the session, and see each variable
 * before or after its change. After a failure, such as a missing key or a wrong shape, every
 * variable has its earlier value again; tables that were restored by then stay so. */
TF_CAPI_EXPORT void TN_SessionRestore(TF_Session* session, const char* prefix, TF_Status* status);

/* ---- A session's variables ---- */

typedef struct TN_Variables TN_Variables;

typedef struct TN_VariableInfo {
  const char* name; /* Its node's. */
  TF_Output output; /* A handle or a reference. */
  TF_DataType type;
  int num_dims;
  const int64_t* dims;
  bool trainable; /* As the model's file says; where that is silent, whether it holds floats. */
} TN_VariableInfo;

/* Those that have values, in the graph's order. The caller deletes the list. NULL on failure. */
TF_CAPI_EXPORT TN_Variables* TN_SessionVariables(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteVariables(TN_Variables* variables);
TF_CAPI_EXPORT int TN_VariablesCount(const TN_Variables* variables);
/* The list owns it. NULL if `index` is out of range. */
TF_CAPI_EXPORT const TN_VariableInfo* TN_VariablesAt(const TN_Variables* variables, int index);
/* A copy of the value, which the caller deletes. NULL on failure. */
TF_CAPI_EXPORT TF_Tensor* TN_SessionReadVariable(TF_Session* session, const char* name,
                                                 TF_Status* status);

/* ---- Optimizers ---- */

typedef enum TN_OptimizerKind {
  TN_OPTIMIZER_SGD = 0,
  TN_OPTIMIZER_MOMENTUM = 1,
  TN_OPTIMIZER_ADAGRAD = 2,
  TN_OPTIMIZER_RMSPROP = 3,
  TN_OPTIMIZER_FTRL = 4,
  TN_OPTIMIZER_ADAM = 5,
  TN_OPTIMIZER_ADAMW = 6
} TN_OptimizerKind;

/* Start from TN_DefaultOptimizer. A kind ignores the fields that it has no use for. */
typedef struct TN_OptimizerConfig {
  TN_OptimizerKind kind;
  /* As compat.v1.train rather than Keras: RMSProp's mean square starts at 1, the momentum slot is
   * not scaled by the rate, and a sparse gradient changes only its own rows, except under Adam. */
  bool v1;
  double learning_rate;
  double
      weight_decay; /* Any kind: each step first takes this much, times the rate, off a variable. */
  double momentum;  /* Momentum, RMSProp. */
  double epsilon;   /* Adagrad, RMSProp, Adam. */
  double initial_accumulator;                             /* Adagrad, FTRL. */
  double rho;                                             /* RMSProp. */
  double beta1, beta2;                                    /* Adam. */
  double learning_rate_power, l1, l2, l2_shrinkage, beta; /* FTRL. */
  bool nesterov;                                          /* Momentum. */
  bool centered;                                          /* RMSProp. */
  bool amsgrad;                                           /* Adam, on resource variables. */
} TN_OptimizerConfig;

/* With Keras's defaults, and a momentum of 0.9 for TN_OPTIMIZER_MOMENTUM. */
TF_CAPI_EXPORT TN_OptimizerConfig TN_DefaultOptimizer(TN_OptimizerKind kind);

/* Update plans, for bindings that run or build ops themselves and keep their own slots. A plan is
 * the ops that update one variable, to be run in order. Their values go by name:
 *   "var", and each slot's name     handles or references
 *   "grad", "indices"               the gradient; indices may repeat
 *   "rows"                          the variable's first dimension, an integer scalar
 *   "global_step"                   an int64 scalar, for tables
 *   "beta1_power", "beta2_power"    beta to the power of this step's number, counting from 1
 *   "learning_rate", "momentum", .. the fields of TN_OptimizerConfig
 * The last two groups are scalars of the variable's dtype. Outputs add names, or take them over. */

typedef enum TN_UpdateTarget {
  TN_UPDATE_RESOURCE = 0,
  TN_UPDATE_REFERENCE = 1,
  TN_UPDATE_EMBEDDING_TABLE = 2
} TN_UpdateTarget;

typedef struct TN_UpdateSlot {
  const char* name;
  double initial_value; /* Of every element. A slot has its variable's dtype and shape. */
} TN_UpdateSlot;

/* Attributes follow from the inputs, but for the two that it names. */
typedef struct TN_UpdateStep {
  const char* op;
  const char* const* inputs;
  int num_inputs;
  const char* const* outputs; /* None for a step that changes variables. */
  int num_outputs;
  const char* true_attr; /* NULL, or a boolean attribute to set. */
  const char* type_attr; /* NULL, or an attribute to set to the variable's dtype. */
} TN_UpdateStep;

typedef struct TN_UpdatePlan {
  const TN_UpdateSlot* slots; /* The same for dense and sparse gradients. */
  int num_slots;
  const TN_UpdateStep* steps;
  int num_steps;
} TN_UpdatePlan;

/* The steps depend on the kind, the flags, and whether weight_decay is 0. The caller deletes the
 * plan, which owns all that it points to. NULL on failure. */
TF_CAPI_EXPORT TN_UpdatePlan* TN_NewUpdatePlan(const TN_OptimizerConfig* config,
                                               TN_UpdateTarget target, bool sparse,
                                               TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteUpdatePlan(TN_UpdatePlan* plan);

/* An optimizer for eager variables, which keeps their slots and counts its steps. Calls from many
 * threads take turns. */
typedef struct TN_Optimizer TN_Optimizer;

/* It keeps the context alive. The caller deletes it. NULL on failure. */
TF_CAPI_EXPORT TN_Optimizer* TN_NewOptimizer(struct TFE_Context* context,
                                             const TN_OptimizerConfig* config, TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteOptimizer(TN_Optimizer* optimizer);
TF_CAPI_EXPORT void TN_OptimizerSetLearningRate(TN_Optimizer* optimizer, double learning_rate,
                                                TF_Status* status);
/* One step. A variable without a gradient is skipped. If a gradient does not fit its variable,
 * nothing changes. No tape records it. */
TF_CAPI_EXPORT void TN_OptimizerApply(TN_Optimizer* optimizer,
                                      struct TFE_TensorHandle* const* variables,
                                      const TN_EagerGradient* gradients, int count,
                                      TF_Status* status);
/* These return new handles to the optimizer's own variables, for checkpoints; the caller deletes
 * them. The first is an int64 scalar. The second creates the slot if need be; an update plan lists
 * the names. NULL on failure. */
TF_CAPI_EXPORT struct TFE_TensorHandle* TN_OptimizerSteps(TN_Optimizer* optimizer,
                                                          TF_Status* status);
TF_CAPI_EXPORT struct TFE_TensorHandle* TN_OptimizerSlot(TN_Optimizer* optimizer,
                                                         struct TFE_TensorHandle* variable,
                                                         const char* name, TF_Status* status);

/* ---- Training a loaded model ---- */

/* Each is Keras's loss of that name: a mean over the batch. Labels have the output's shape, whose
 * last dimension may be left out if it is 1. Sparse labels are class numbers. */
typedef enum TN_Loss {
  TN_LOSS_CUSTOM = 0,
  TN_LOSS_MEAN_SQUARED_ERROR = 1,
  TN_LOSS_MEAN_ABSOLUTE_ERROR = 2,
  TN_LOSS_HUBER = 3,
  TN_LOSS_BINARY_CROSSENTROPY = 4,
  TN_LOSS_CATEGORICAL_CROSSENTROPY = 5,
  TN_LOSS_SPARSE_CATEGORICAL_CROSSENTROPY = 6
} TN_Loss;

typedef struct TN_TrainerConfig {
  const TN_Signature* signature; /* Of the session's graph. May be NULL with a custom loss. */
  const char* output;            /* NULL if the signature has only one. */
  TN_Loss loss;
  bool from_logits;      /* For cross-entropies: the output is not yet a probability. */
  double huber_delta;    /* 0 stands for 1. */
  TF_Output custom_loss; /* A tensor that the caller built in the graph. Its mean is minimised. */
  TN_OptimizerConfig optimizer;
  /* Names as in TN_VariableInfo. With none, all trainable ones that the loss has a gradient for. */
  const char* const* variables;
  int num_variables;
} TN_TrainerConfig;

/* Trains a session's variables in place. Other threads may keep running the session: they see each
 * variable before or after an update, never in between. Calls on one trainer take turns. */
typedef struct TN_Trainer TN_Trainer;

/* Adds nodes to the session's graph, and changes none that were there. The caller deletes the
 * trainer before the session. NULL on failure. */
TF_CAPI_EXPORT TN_Trainer* TN_NewTrainer(TF_Session* session, const TN_TrainerConfig* config,
                                         TF_Status* status);
TF_CAPI_EXPORT void TN_DeleteTrainer(TN_Trainer* trainer);
/* The names of the variables that it trains. The trainer owns the list. */
TF_CAPI_EXPORT const TN_Strings* TN_TrainerVariables(const TN_Trainer* trainer);
TF_CAPI_EXPORT int64_t TN_TrainerSteps(const TN_Trainer* trainer);
TF_CAPI_EXPORT void TN_TrainerSetLearningRate(TN_Trainer* trainer, double learning_rate,
                                              TF_Status* status);

typedef struct TN_Batch {
  /* Inputs of the signature, or else tensors of the graph, such as a custom loss's placeholders. */
  const char* const* names;
  TF_Tensor* const* values;
  int count;
  const TF_Tensor* labels; /* Of any real dtype. NULL with a custom loss. */
} TN_Batch;

/* Returns the batch's loss, and then updates the variables. A step that fails changes nothing. */
TF_CAPI_EXPORT double TN_TrainerStep(TN_Trainer* trainer, const TN_Batch* batch, TF_Status* status);
/* The loss alone. It does not wait for steps. `options` may be NULL. */
TF_CAPI_EXPORT double TN_TrainerLoss(TN_Trainer* trainer, const TN_RunOptions* options,
                                     const TN_Batch* batch, TF_Status* status);

/* Saves the model's variables and mutable tables under their names, the slots and the step count,
 * as `directory`/ckpt-<steps>. Keeps the latest `max_to_keep`, or all for 0. Returns a list that
 * holds the prefix, which the caller deletes. NULL on failure. */
TF_CAPI_EXPORT TN_Strings* TN_TrainerCheckpoint(TN_Trainer* trainer, const char* directory,
                                                int max_to_keep, TF_Status* status);
/* Restores all of that or nothing, from a prefix or from a directory's latest checkpoint. The
 * learning rate stays as it is. TF_NOT_FOUND if there is no checkpoint. */
TF_CAPI_EXPORT void TN_TrainerRestore(TN_Trainer* trainer, const char* path, TF_Status* status);
/* TN_SessionSave, between two steps. */
TF_CAPI_EXPORT void TN_TrainerSave(TN_Trainer* trainer, const char* directory, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* TENON_TRAIN_H_ */
