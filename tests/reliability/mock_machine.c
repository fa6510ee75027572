/* Preloaded, it shows a process another machine, and notes each thread that the process starts.
 * MOCK_ROOT holds `threads`, which gets a byte for each; `cores`, the size of the affinity mask
 * (without it, the real one); and stand-ins for the files that describe control groups. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static FILE* OpenMock(const char* path, const char* mode) {
  char mock[PATH_MAX];
  snprintf(mock, sizeof mock, "%s%s", getenv("MOCK_ROOT"), path);
  return REAL(fopen64)(mock, mode);
}

FILE* fopen64(const char* path, const char* mode) {
  const int is_mocked = strcmp(path, "/proc/self/cgroup") == 0 ||
                        strcmp(path, "/proc/self/mountinfo") == 0 ||
                        strstr(path, "/sys/fs/cgroup") == path;
  return is_mocked ? OpenMock(path, mode) : REAL(fopen64)(path, mode);
}

FILE* fopen(const char* path, const char* mode) { return fopen64(path, mode); }

int sched_getaffinity(pid_t process, size_t size, cpu_set_t* mask) {
  FILE* file = OpenMock("/cores", "r");
  if (file == NULL) return REAL(sched_getaffinity)(process, size, mask);
  char text[16] = "";
  const long cores = fgets(text, sizeof text, file) != NULL ? strtol(text, NULL, 10) : 1;
  fclose(file);
  CPU_ZERO_S(size, mask);
  for (long i = 0; i < cores; ++i) CPU_SET_S(i, size, mask);
  return 0;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) {
  FILE* file = OpenMock("/threads", "a");
  fputc('.', file);
  fclose(file);
  return REAL(pthread_create)(thread, attributes, body, argument);
}
