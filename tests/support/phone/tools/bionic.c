/* What the runtimes need of Android's C library and liblog that glibc lacks or defines otherwise. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

int *__errno(void) { return &errno; }
size_t __strlen_chk(const char *text, size_t limit) { return strlen(text); }
char *__strchr_chk(const char *text, int letter, size_t limit) { return strchr(text, letter); }
ssize_t __write_chk(int fd, const void *data, size_t size, size_t limit) { return write(fd, data, size); }
char *__gnu_strerror_r(int error, char *buffer, size_t size) { return strerror_r(error, buffer, size); }

/* TFLite silently skips XNNPACK unless it can read the SDK level. */
int __system_property_get(const char *key, char *value) {
  return strlen(strcpy(value, strcmp(key, "ro.build.version.sdk") ? "" : getenv("PHONE_SDK")));
}

/* One event in the format of Events.java, in one write. */
int __android_log_write(int priority, const char *tag, const char *text) {
  char level[2] = {"??VDIWEF"[priority & 7], 0};
  struct iovec fields[] = {{level, 2}, {(char *)tag, strlen(tag) + 1}, {(char *)text, strlen(text) + 1}};
  int events = open(getenv("PHONE_EVENTS"), O_WRONLY | O_APPEND);
  int written = writev(events, fields, 3);
  close(events);
  return written;
}
int __android_log_vprint(int priority, const char *tag, const char *format, va_list args) {
  char text[1024]; /* liblog's own limit. */
  vsnprintf(text, sizeof text, format, args);
  return __android_log_write(priority, tag, text);
}
int __android_log_print(int priority, const char *tag, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int written = __android_log_vprint(priority, tag, format, args);
  va_end(args);
  return written;
}

/* These replace glibc's functions for the APK's libraries alone, through the symbol version. */
#define REPLACES(name) __asm__(".symver android_" #name "," #name "@LIBC")

char __sF[3][152];
static FILE *stream(void *f) { return f == __sF[0] ? stdin : f == __sF[1] ? stdout : f == __sF[2] ? stderr : f; }

long android_sysconf(int name) {
  switch (name) {
    case 39: case 40: return sysconf(_SC_PAGESIZE);
    case 96: return sysconf(_SC_NPROCESSORS_CONF);
    case 97: return sysconf(_SC_NPROCESSORS_ONLN);
    case 98: return sysconf(_SC_PHYS_PAGES);
    default: return -1;
  }
}
int android_fprintf(void *f, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int written = vfprintf(stream(f), format, args);
  va_end(args);
  return written;
}
int android_vfprintf(void *f, const char *format, va_list args) { return vfprintf(stream(f), format, args); }
size_t android_fwrite(const void *data, size_t size, size_t count, void *f) { return fwrite(data, size, count, stream(f)); }
int android_fputc(int c, void *f) { return fputc(c, stream(f)); }
int android_fputs(const char *text, void *f) { return fputs(text, stream(f)); }
int android_fflush(void *f) { return fflush(stream(f)); }
/* Android looks for a bare name in the folder of the caller's class loader. glibc has one search path for them all. */
void *android_dlopen(const char *name, int flags) {
  Dl_info caller;
  if (name && !strchr(name, '/') && dladdr(__builtin_return_address(0), &caller)) {
    const char *folder = caller.dli_fname, *end = strrchr(folder, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", end ? (int)(end - folder) : 0, folder, name);
    if (strstr(path, "/dgcloud/libraries/") && access(path, F_OK) == 0) return dlopen(path, flags | RTLD_DEEPBIND);
  }
  return dlopen(name, flags);
}
REPLACES(dlopen);
REPLACES(sysconf);
REPLACES(fprintf);
REPLACES(vfprintf);
REPLACES(fwrite);
REPLACES(fputc);
REPLACES(fputs);
REPLACES(fflush);

#ifdef __aarch64__
char *__strncpy_chk2(char *to, const char *from, size_t size, size_t to_size, size_t from_size) {
  return strncpy(to, from, size);
}

/* Android's mutex has 40 bytes here, so glibc's own function would clear 8 that belong to something else. */
int android_pthread_mutex_init(int *mutex, const int *attributes) {
  enum { BYTES = 40, KIND = 4, KIND_BITS = 3 };
  memset(mutex, 0, BYTES);
  if (attributes) mutex[KIND] = *attributes & KIND_BITS;
  return 0;
}
REPLACES(pthread_mutex_init);
#endif
