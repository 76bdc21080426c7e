/* Preloaded into the VM, to make its process more like an app's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

/* Otherwise an APK's libraries bind to the VM's C++ runtime, and the first C++ exception aborts the process. */
void *dlopen(const char *path, int flags) {
  void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
  const char *folder = getenv("APK_LIBRARIES");
  return real(path, path && folder && strstr(path, folder) ? flags | RTLD_DEEPBIND : flags);
}

/* A change of user clears the process's dumpable flag. The raw call changes this thread alone. */
static void become(uid_t user) {
  int dumpable = prctl(PR_GET_DUMPABLE);
  if (syscall(SYS_setresuid, -1, user, -1) < 0) abort();
  prctl(PR_SET_DUMPABLE, dumpable == 1);
}

/* An app is not root, and the kernel refuses it this file unless it is dumpable. So root opens it as nobody. */
int open64(const char *path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  int mode = va_arg(more, int);
  va_end(more);
  if (geteuid() != 0 || strcmp(path, "/proc/self/clear_refs")) return openat(AT_FDCWD, path, flags, mode);
  become(NOBODY);
  int file = openat(AT_FDCWD, "/proc/thread-self/clear_refs", flags, mode);
  int error = errno;
  become(0);
  errno = error;
  return file;
}

int open(const char *path, int flags, ...) __attribute__((alias("open64")));

int Java_Kernel_control(void *java, void *type, int option, long value) {
  return prctl(option, value, 0, 0, 0) < 0 ? errno : 0;
}

#ifdef __aarch64__
/* Android's code reads its stack guard 40 bytes past the thread pointer, where glibc keeps the first library's
   thread-local variables. These are never written. */
__attribute__((tls_model("initial-exec"))) __thread char stack_guard_room[128];
#endif
