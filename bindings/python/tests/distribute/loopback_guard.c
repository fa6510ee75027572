/* Preloaded into Ray's processes. It appends each network address that they use to the file
 * $GUARD_LOG, and refuses those that are not loopback, so that even a failing test reaches nothing.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function)*)dlsym(RTLD_NEXT, #function))

static int Allows(const char* call, const char* host) {
  const int is_loopback = strncmp(host, "127.", 4) == 0 || strncmp(host, "::ffff:127.", 11) == 0 ||
                          strcmp(host, "::1") == 0 || strcmp(host, "localhost") == 0;
  const char* path = getenv("GUARD_LOG");
  const int log = path ? open(path, O_WRONLY | O_APPEND | O_CREAT, 0600) : -1;
  if (log >= 0) {
    dprintf(log, "%s %s %s %s\n", is_loopback ? "allowed" : "refused", call, host,
            program_invocation_short_name);
    close(log);
  }
  errno = is_loopback ? 0 : ENETUNREACH;
  return is_loopback;
}

static int AllowsAddress(const char* call, const void* address) {
  const struct sockaddr_in* v4 = address;
  const struct sockaddr_in6* v6 = address;
  if (address == NULL || (v4->sin_family != AF_INET && v4->sin_family != AF_INET6)) return 1;
  char host[INET6_ADDRSTRLEN] = "";
  const void* bytes = v4->sin_family == AF_INET ? (const void*)&v4->sin_addr : &v6->sin6_addr;
  inet_ntop(v4->sin_family, bytes, host, sizeof host);
  return Allows(call, host);
}

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
  return AllowsAddress("connect", to.__sockaddr__) ? REAL(connect)(fd, to, size) : -1;
}

ssize_t sendto(int fd, const void* data, size_t count, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t size) {
  if (!AllowsAddress("sendto", to.__sockaddr__)) return -1;
  return REAL(sendto)(fd, data, count, flags, to, size);
}

int listen(int fd, int backlog) {
  struct sockaddr_storage own = {0};
  socklen_t size = sizeof own;
  getsockname(fd, (struct sockaddr*)&own, &size);
  return AllowsAddress("listen", &own) ? REAL(listen)(fd, backlog) : -1;
}

/* The C library's own DNS queries do not pass through the functions above. */
int getaddrinfo(const char* host, const char* service, const struct addrinfo* hints,
                struct addrinfo** result) {
  if (host != NULL && !Allows("resolve", host)) return EAI_NONAME;
  return REAL(getaddrinfo)(host, service, hints, result);
}
