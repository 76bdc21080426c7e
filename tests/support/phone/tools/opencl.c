/* Android's libOpenCL.so. Every other call goes straight to the real loader, which this is linked against. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* hardware.py makes the driver read libclc through this descriptor. */
__attribute__((constructor)) static void open_clc_folder(void) {
  dup2(open(getenv("PHONE_CLC_FOLDER"), O_RDONLY | O_DIRECTORY), 900);
}

/* The driver's compiler would look for its headers under /usr. */
int clBuildProgram(void *program, unsigned count, void *devices, const char *options, void *notify, void *data) {
  typeof(clBuildProgram) *build = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clBuildProgram");
  char *completed;
  if (asprintf(&completed, "-I%s %s", getenv("PHONE_CLANG_HEADERS"), options ? options : "") < 0) abort();
  int status = build(program, count, devices, completed, notify, data);
  free(completed);
  return status;
}
