/* Repeats prepared calls of any engine's C API, so that no timing includes Python. */
#include <stdint.h>
#include <time.h>

typedef uintptr_t Word;
/* Every engine's run function takes at most this many pointers and integers. On x86-64 and arm64 a
 * function ignores the arguments that it does not declare. */
typedef void (*RunFunction)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

typedef struct {
  RunFunction run;
  Word arguments[12];
  void (*release)(void*);
  void** outputs; /* What `run` allocates. */
  int64_t num_outputs;
} Call;

static int64_t Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Makes passes over `calls`: at least `min_passes`, and until `nanos` have gone by. Returns how
 * many, and writes the durations of the first `capacity`. */
int64_t RepeatCalls(const Call* calls, int64_t num_calls, int64_t min_passes, int64_t nanos,
                    int64_t* durations, int64_t capacity) {
  int64_t passes = 0;
  for (int64_t now = Now(), end = now + nanos; passes < min_passes || now < end; ++passes) {
    for (const Call* call = calls; call != calls + num_calls; ++call) {
      const Word* a = call->arguments;
      call->run(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
      for (int64_t i = 0; i < call->num_outputs; ++i) {
        call->release(call->outputs[i]);
        call->outputs[i] = 0;
      }
    }
    const int64_t start = now;
    now = Now();
    if (passes < capacity) durations[passes] = now - start;
  }
  return passes;
}
