/* Runs the digits model by its signature, on an upright stroke.
 *
 *   cc predict.c $(pkg-config --cflags --libs tenon) -o predict && ./predict ../digits/model
 */
#include <stdio.h>
#include <stdlib.h>

#include "tenon/tenon.h"

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char** argv) {
  const char* tag = "serve";
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session = TF_LoadSessionFromSavedModel(NULL, NULL, argc > 1 ? argv[1] : "model", &tag,
                                                     1, graph, NULL, status);
  Check(status);
  const TN_Signature* signature =
      TN_SignaturesFind(TN_SessionSignatures(session), "serving_default", status);
  Check(status);

  float pixels[8][8] = {{0}};
  for (int row = 0; row < 8; ++row) pixels[row][3] = pixels[row][4] = 16;
  const int64_t dims[] = {1, 8, 8};
  TF_Tensor* input = TF_NewTensor(TF_FLOAT, dims, 3, pixels, sizeof pixels, NULL, NULL);
  TF_Tensor* output = NULL;
  const char* input_name = "pixels";
  const char* output_name = "probabilities";
  TN_SessionRunSignature(session, NULL, signature, &input_name, &input, 1, &output_name, &output, 1,
                         status);
  Check(status);

  const float* probabilities = TF_TensorData(output);
  int best = 0;
  for (int digit = 1; digit < TF_Dim(output, 1); ++digit) {
    if (probabilities[digit] > probabilities[best]) best = digit;
  }
  printf("%d\n", best);

  TF_DeleteTensor(output);
  TF_DeleteTensor(input);
  TF_DeleteSession(session, status);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
