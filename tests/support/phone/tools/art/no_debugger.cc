// The JIT calls these only to describe its code to a debugger. The real ones need libraries that Debian lacks.
#include <cstdlib>

#include "debug/elf_debug_writer.h"

namespace art::debug {
using Bytes = std::vector<uint8_t>;
using Features = const InstructionSetFeatures*;

Bytes MakeElfFileForJIT(InstructionSet, Features, bool, const MethodDebugInfo&) { abort(); }

Bytes PackElfFileForJIT(
    InstructionSet, Features, std::vector<ArrayRef<const uint8_t>>&, std::vector<const void*>&, size_t*) {
  abort();
}

Bytes WriteDebugElfFileForClasses(InstructionSet, Features, const ArrayRef<mirror::Class*>&) { abort(); }
}
