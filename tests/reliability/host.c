/* A program that embeds the library, and does what its arguments say in order. guests.py lists
 * them. A failure prints its code and message, and ends the program with status 1. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tenon/tenon.h"
#include "tenon/train.h"

enum { kWorkers = 4, kHangSeconds = 60 };

static int threads = 0;
static TF_Session* model = NULL;
static const char* model_path = NULL;
static char** next_argument = NULL;
static _Thread_local TF_Status* status = NULL;

static const char* Word(void) { return *next_argument++; }
static long Number(void) { return strtol(Word(), NULL, 10); }

static void Check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  printf("error %d %s\n", TF_GetCode(status), TF_Message(status));
  _exit(1);
}

static void Expect(bool condition, const char* failure) {
  if (!condition) TF_SetStatus(status, TF_INTERNAL, failure);
  Check();
}

static double Seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static long Kilobytes(const char* field) {
  FILE* file = fopen("/proc/self/smaps_rollup", "r");
  long value = -1;
  for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
    if (strncmp(line, field, strlen(field)) == 0) value = strtol(line + strlen(field), NULL, 10);
  }
  fclose(file);
  return value;
}

static TF_Session* Load(const char* path) {
  /* A ConfigProto with both thread counts, as libtensorflow's clients give them. */
  const char config[] = {0x10, (char)threads, 0x28, (char)threads};
  const char* tag = "serve";
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, config, sizeof config, status);
  TF_Graph* graph = TF_NewGraph();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, path, &tag, 1, graph, NULL, status);
  TF_DeleteGraph(graph);
  TF_DeleteSessionOptions(options);
  Check();
  return session;
}

static void Close(TF_Session* session) {
  TF_DeleteSession(session, status);
  Check();
}

/* Feeds `value` in every element of the signature's one input, whose unknown sizes are `batch`.
 * Returns the sum of its last output, if that is of floats. */
static double Run(TF_Session* session, const char* key, int64_t batch, int64_t value) {
  const TN_Signature* signature = TN_SignaturesFind(TN_SessionSignatures(session), key, status);
  Check();
  const TN_TensorInfo* info = TN_SignatureInput(signature, 0);
  int64_t dims[8];
  int64_t count = 1;
  for (int i = 0; i < info->num_dims; ++i)
    count *= dims[i] = info->dims[i] < 0 ? batch : info->dims[i];
  TF_Tensor* input =
      TF_AllocateTensor(info->type, dims, info->num_dims, count * TF_DataTypeSize(info->type));
  for (int64_t i = 0; i < count; ++i) {
    if (info->type == TF_FLOAT) ((float*)TF_TensorData(input))[i] = (float)value;
    if (info->type == TF_INT64) ((int64_t*)TF_TensorData(input))[i] = value;
  }
  const char* name = TN_SignatureOutput(signature, TN_SignatureNumOutputs(signature) - 1)->name;
  TF_Tensor* output = NULL;
  TN_SessionRunSignature(session, NULL, signature, NULL, &input, 1, &name, &output, 1, status);
  Check();
  double sum = 0;
  count = TF_TensorType(output) == TF_FLOAT ? TF_TensorElementCount(output) : 0;
  for (int64_t i = 0; i < count; ++i) sum += ((const float*)TF_TensorData(output))[i];
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  return sum;
}

static double Serve(TF_Session* session, int64_t batch) {
  return Run(session, "serving_default", batch, 1);
}

static void ReadCheckpoint(const char* prefix) {
  TN_Checkpoint* checkpoint = TN_OpenCheckpoint(prefix, status);
  Check();
  for (int i = 0; i < TN_CheckpointCount(checkpoint); ++i) {
    TF_DeleteTensor(
        TN_CheckpointRead(checkpoint, TN_CheckpointAt(checkpoint, i)->name, NULL, status));
    Check();
  }
  TN_DeleteCheckpoint(checkpoint);
}

static void PinToOneCore(void) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(sched_getcpu(), &mask);
  Expect(sched_setaffinity(0, sizeof mask, &mask) == 0, "cannot set the affinity");
}

static void AwaitChild(void) {
  int outcome = 0;
  Expect(wait(&outcome) > 0 && outcome == 0, "a child failed or hung");
}

static pid_t Fork(void) {
  const pid_t child = fork();
  if (child == 0) alarm(kHangSeconds);
  return child;
}

static void ForkWorkers(int64_t batch) {
  const double expected = Serve(model, batch);
  for (int i = 0; i < kWorkers; ++i) {
    if (Fork() != 0) continue;
    for (int run = 0; run < 3; ++run) Expect(Serve(model, batch) == expected, "a wrong answer");
    printf("private %ld\n", Kilobytes("Private_Dirty:"));
    Close(model);
    _exit(0);
  }
  for (int i = 0; i < kWorkers; ++i) AwaitChild();
}

/* What other threads do to the `sampler` model while this one forks. */
static atomic_int chores_begun = 0;

static void* DoChore(void* chore) {
  status = TF_NewStatus();
  ++chores_begun;
  for (int64_t i = 0;; ++i) {
    if (strcmp(chore, "serve") == 0) Serve(model, 1 + i % 40);
    if (strcmp(chore, "batch") == 0) Serve(model, 8000 + i % 40);
    if (strcmp(chore, "write") == 0) Run(model, "accumulate", 1, 1);
    if (strcmp(chore, "loop") == 0) Run(model, "count", 1, INT64_MAX);
    if (strcmp(chore, "restore") == 0) TN_SessionRestore(model, model_path, status);
    if (strcmp(chore, "reload") == 0) Close(Load(model_path));
    Check();
  }
  return NULL;
}

static void ForkWhileBusy(long forks) {
  static char* chores[] = {"serve", "batch", "write", "loop", "restore", "reload"};
  const int count = sizeof chores / sizeof chores[0];
  const double expected = Serve(model, 5);
  for (int i = 0; i < count; ++i) pthread_create(&(pthread_t){0}, NULL, DoChore, chores[i]);
  while (chores_begun < count) usleep(1000);
  for (long i = 0; i < forks; ++i) {
    usleep(2000);
    const double start = Seconds(CLOCK_MONOTONIC);
    if (Fork() == 0) {
      Expect(Serve(model, 5) == expected, "a wrong answer");
      Run(model, "accumulate", 1, 1);
      Run(model, "count", 1, 10);
      TN_SessionRestore(model, model_path, status);
      Expect(Serve(model, 5) == expected, "a wrong answer after restoring");
      Close(Load(model_path));
      Close(model);
      _exit(0);
    }
    printf("fork %f\n", Seconds(CLOCK_MONOTONIC) - start);
    AwaitChild();
  }
  _exit(0);
}

static void Listen(const char* line) { printf("heard %s", line); }

static void* Obey(void* unused);

static void Do(const char* command) {
#define IS(name) (strcmp(command, name) == 0)
  if (IS("threads")) threads = (int)Number();
  if (IS("load")) model = Load(model_path = Word());
  if (IS("run")) printf("sum %f\n", Serve(model, Number()));
  if (IS("save")) TN_SessionSave(model, Word(), status);
  if (IS("restore")) TN_SessionRestore(model, Word(), status);
  if (IS("read")) ReadCheckpoint(Word());
  if (IS("close")) Close(model);
  if (IS("listen")) TF_RegisterLogListener(Listen);
  if (IS("pin")) PinToOneCore();
  if (IS("sleep")) usleep(Number() * 1000);
  if (IS("cpu")) printf("cpu %f\n", Seconds(CLOCK_PROCESS_CPUTIME_ID));
  if (IS("resident")) printf("resident %ld\n", Kilobytes("Rss:"));
  if (IS("live")) printf("live %zu\ncounted %ld\n", mallinfo2().uordblks, (long)TN_BytesInUse());
  if (IS("keep")) memset(malloc(1 << 16), 1, 1 << 16); /* Pins the top of the heap. */
  if (IS("workers")) ForkWorkers(Number());
  if (IS("busy")) ForkWhileBusy(Number());
  for (long i = IS("reload") ? Number() : 0; i > 0; --i) {
    TF_Session* session = Load(model_path);
    Serve(session, 2);
    Close(session);
  }
  if (IS("child") && Fork() != 0) {
    AwaitChild();
    _exit(0);
  }
  if (IS("thread")) {
    pthread_t thread;
    pthread_create(&thread, NULL, Obey, NULL);
    pthread_join(thread, NULL);
  }
  Check();
}

static void* Obey(void* unused) {
  status = TF_NewStatus();
  while (*next_argument != NULL) Do(Word());
  return unused;
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  next_argument = argv + (argc > 0 ? 1 : 0);
  Obey(NULL);
  return 0;
}
