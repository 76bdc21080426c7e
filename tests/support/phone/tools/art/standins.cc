// The native methods of the stand-ins beside this file.
#include <openssl/sha.h>
#include <time.h>

#include "class_linker.h"
#include "handle_scope-inl.h"
#include "mirror/class-inl.h"
#include "scoped_thread_state_change-inl.h"

namespace {

jbyteArray ToJava(JNIEnv* java, const void* bytes, jsize size) {
  jbyteArray array = java->NewByteArray(size);
  java->SetByteArrayRegion(array, 0, size, static_cast<const jbyte*>(bytes));
  return array;
}

SHA256_CTX ContextIn(JNIEnv* java, jbyteArray array) {
  SHA256_CTX context;
  java->GetByteArrayRegion(array, 0, sizeof context, reinterpret_cast<jbyte*>(&context));
  return context;
}

// glibc's mallinfo2, which is newer than the headers that this is compiled with.
struct HeapFigures {
  size_t arena, free_chunks, fast_chunks, mappings, mapped_bytes, unused, fast_bytes, used_bytes, free_bytes, top_bytes;
};

}  // namespace

extern "C" {

HeapFigures mallinfo2();

jbyteArray Java_Digests_begin(JNIEnv* java, jclass) {
  SHA256_CTX context;
  SHA256_Init(&context);
  return ToJava(java, &context, sizeof context);
}

void Java_Digests_add(JNIEnv* java, jclass, jbyteArray saved, jbyteArray bytes, jint offset, jint length) {
  SHA256_CTX context = ContextIn(java, saved);
  auto* start = static_cast<char*>(java->GetPrimitiveArrayCritical(bytes, nullptr));
  SHA256_Update(&context, start + offset, length);
  java->ReleasePrimitiveArrayCritical(bytes, start, JNI_ABORT);
  java->SetByteArrayRegion(saved, 0, sizeof context, reinterpret_cast<jbyte*>(&context));
}

jbyteArray Java_Digests_end(JNIEnv* java, jclass, jbyteArray saved) {
  SHA256_CTX context = ContextIn(java, saved);
  uint8_t digest[SHA256_DIGEST_LENGTH];
  SHA256_Final(digest, &context);
  return ToJava(java, digest, sizeof digest);
}

jlong Java_android_os_Debug_getNativeHeapAllocatedSize(JNIEnv*, jclass) {
  HeapFigures heap = mallinfo2();
  return heap.used_bytes + heap.mapped_bytes;
}

jlong Java_android_os_Process_getElapsedCpuTime(JNIEnv*, jclass) {
  timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

jint Java_Verifier_failureKind(JNIEnv* java, jclass, jclass type) {
  art::ScopedObjectAccess objects(java);
  art::StackHandleScope<1> handles(objects.Self());
  art::Handle<art::mirror::Class> verified = handles.NewHandle(objects.Decode<art::mirror::Class>(type));
  return static_cast<jint>(art::Runtime::Current()->GetClassLinker()->VerifyClass(objects.Self(), verified));
}

}  // extern "C"
