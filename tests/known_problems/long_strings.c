/* Passes long strings through tensors, handles, an op and a session, and deletes what holds them in
 * every order. It is built with AddressSanitizer. A second argument makes it leak one handle. */
#include <assert.h>
#include <string.h>

#include "tenon/eager.h"

enum { kLength = 300, kHolders = 6, kOrders = 720 };

static char text[kLength];
static TF_Status* status;

static void Check(const void* cells) {
  assert(TF_GetCode(status) == TF_OK);
  for (int i = 0; i < 2; ++i) {
    const TF_TString* cell = (const TF_TString*)cells + i;
    assert(TF_StringGetSize(cell) == kLength);
    assert(memcmp(TF_StringGetDataPointer(cell), text, kLength) == 0);
  }
}

static TF_Tensor* NewStrings(void) {
  return TF_AllocateTensor(TF_STRING, (int64_t[]){2}, 1, 2 * sizeof(TF_TString));
}

static void MakeAndDelete(TFE_Context* context, TF_Session* session, int order, bool leak) {
  TF_Tensor* tensors[3] = {NewStrings()};
  TFE_TensorHandle* handles[3];
  for (int i = 0; i < 2; ++i)
    TF_StringCopy((TF_TString*)TF_TensorData(tensors[0]) + i, text, kLength);
  handles[0] = TFE_NewTensorHandle(tensors[0], status);
  handles[1] = TFE_TensorHandleCopySharingTensor(handles[0], status);
  TFE_Op* op = TFE_NewOp(context, "Identity", status);
  TFE_OpAddInput(op, handles[0], status);
  TFE_Execute(op, &handles[2], &(int){1}, status);
  TFE_DeleteOp(op);
  tensors[1] = TFE_TensorHandleResolve(handles[2], status);
  const TN_Signature* echo =
      TN_SignaturesFind(TN_SessionSignatures(session), "echo_string", status);
  TN_SessionRunSignature(session, NULL, echo, NULL, &tensors[1], 1, NULL, &tensors[2], 1, status);

  int left[kHolders] = {0, 1, 2, 3, 4, 5};
  for (int count = kHolders; count > (leak ? 1 : 0); order /= count--) {
    for (int i = 0; i < count; ++i) {
      Check(left[i] < 3 ? TF_TensorData(tensors[left[i]])
                        : TN_TensorHandleView(handles[left[i] - 3]).data);
    }
    const int chosen = left[order % count];
    left[order % count] = left[count - 1];
    if (chosen < 3) {
      TF_DeleteTensor(tensors[chosen]);
    } else {
      TFE_DeleteTensorHandle(handles[chosen - 3]);
    }
  }
}

int main(int argc, char** argv) {
  memset(text, 'x', kLength);
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TF_Graph* graph = TF_NewGraph();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(NULL, NULL, argv[1], &tag, 1, graph, NULL, status);
  assert(TF_GetCode(status) == TF_OK);

  for (int order = 0; order < kOrders; ++order) MakeAndDelete(context, session, order, argc > 2);
  TF_DeleteTensor(NewStrings()); /* Never written. */

  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
