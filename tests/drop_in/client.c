/* A program for libtensorflow. The test builds it against the real headers and library, and then
 * changes only the library path. It leans on all that a compiler bakes in: symbol versions, structs
 * passed by value, enum values and the inline string functions. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* status;

static void Check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_Output Finish(TF_OperationDescription* description) {
  const TF_Output output = {TF_FinishOperation(description, status), 0};
  Check();
  return output;
}

static TF_Tensor* Int(int32_t value) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_INT32, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return tensor;
}

static TF_Output Constant(TF_Graph* graph, const char* name, int32_t value) {
  TF_OperationDescription* description = TF_NewOperation(graph, "Const", name);
  TF_Tensor* tensor = Int(value);
  TF_SetAttrTensor(description, "value", tensor, status);
  TF_SetAttrType(description, "dtype", TF_INT32);
  TF_DeleteTensor(tensor);
  return Finish(description);
}

static TF_Output Binary(TF_Graph* graph, const char* op, TF_Output a, TF_Output b) {
  TF_OperationDescription* description = TF_NewOperation(graph, op, op);
  TF_AddInput(description, a);
  TF_AddInput(description, b);
  return Finish(description);
}

static TF_Tensor* Run(TF_Session* session, TF_Output* input, TF_Tensor* value, TF_Output output) {
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, input, &value, input != NULL, &output, &result, 1, NULL, 0, NULL,
                status);
  Check();
  return result;
}

static void Factorial(const TF_SessionOptions* options) {
  TF_Graph* graph = TF_NewGraph();
  TF_Output start[] = {Constant(graph, "n", 6), Constant(graph, "product", 1)};
  TF_WhileParams loop = TF_NewWhile(graph, start, 2, status);
  Check();
  loop.cond_output =
      Binary(loop.cond_graph, "Greater", loop.cond_inputs[0], Constant(loop.cond_graph, "zero", 0));
  loop.body_outputs[0] =
      Binary(loop.body_graph, "Sub", loop.body_inputs[0], Constant(loop.body_graph, "one", 1));
  loop.body_outputs[1] = Binary(loop.body_graph, "Mul", loop.body_inputs[0], loop.body_inputs[1]);
  loop.name = "factorial";
  TF_Output end[2];
  TF_FinishWhile(&loop, status, end);
  Check();
  const TF_AttrMetadata type = TF_OperationGetAttrMetadata(end[1].oper, "T", status);
  printf("%s: is_list %d, type %d\n", TF_OperationName(end[1].oper), type.is_list, type.type);

  TF_Session* session = TF_NewSession(graph, options, status);
  Check();
  TF_Tensor* result = Run(session, NULL, NULL, end[1]);
  printf("6! = %d\n", *(int32_t*)TF_TensorData(result));
  TF_DeleteTensor(result);
  TF_DeleteGraph(graph);
  TF_DeleteSession(session, status);
}

static void Digit(const TF_SessionOptions* options, const char* model) {
  const char* tag = "serve";
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, model, &tag, 1, graph, NULL, status);
  Check();
  const int64_t dims[] = {1, 8, 8};
  TF_Tensor* image = TF_AllocateTensor(TF_FLOAT, dims, 3, 64 * sizeof(float));
  for (int i = 0; i < 64; ++i)
    ((float*)TF_TensorData(image))[i] = i % 8 == 3 || i % 8 == 4 ? 16 : 0;
  TF_Output pixels = {TF_GraphOperationByName(graph, "serving_default_pixels"), 0};
  const TF_Output scores = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  TF_Tensor* result = Run(session, &pixels, image,
                          Binary(graph, "ArgMax", scores, Constant(graph, "last_axis", 1)));
  printf("digit %d\n", (int)*(int64_t*)TF_TensorData(result));
  TF_DeleteTensor(result);
  TF_DeleteTensor(image);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
}

/* Long strings are allocated on one side of the boundary and freed on the other, both ways. */
static void Shout(void) {
  const char* words = "more than the 22 bytes that fit in a cell";
  TF_Tensor* text = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_TString_Init(TF_TensorData(text));
  TF_TString_Copy(TF_TensorData(text), words, strlen(words));

  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  Check();
  TFE_TensorHandle* input = TFE_NewTensorHandle(text, status);
  TFE_Op* op = TFE_NewOp(context, "StringUpper", status);
  Check();
  TFE_OpAddInput(op, input, status);
  TFE_TensorHandle* output = NULL;
  int count = 1;
  TFE_Execute(op, &output, &count, status);
  Check();
  TF_Tensor* result = TFE_TensorHandleResolve(output, status);
  TF_TString* cell = TF_TensorData(result);
  TF_TString_AppendN(cell, "!", 1);
  printf("%.*s\n", (int)TF_TString_GetSize(cell), TF_TString_GetDataPointer(cell));

  TF_DeleteTensor(result);
  TFE_DeleteTensorHandle(output);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(input);
  TF_DeleteTensor(text);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  printf("%s\n", dlsym(RTLD_DEFAULT, "TN_Version") != NULL ? "Tenon" : "TensorFlow");
  status = TF_NewStatus();
  TF_SessionOptions* options = TF_NewSessionOptions();
  Factorial(options);
  Digit(options, argv[1]);
  Shout();
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
