import com.googlecode.d2j.node.DexClassNode;
import com.googlecode.d2j.node.DexFileNode;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;

/**
 * Mends dex2jar's classes, so that the JVM's verifier can stay on. They have no stack maps, or wrong ones,
 * and call an interface's static methods as a class's. The framework and JUnit must be on the class path.
 */
final class Mender {
  private record Header(String parent, int access) {}

  private final Map<String, Header> headers = new HashMap<>();

  Mender(DexFileNode dex) {
    for (DexClassNode type : dex.clzs) {
      headers.put(internalName(type.className), new Header(internalName(type.superClass), type.access));
    }
  }

  byte[] mend(byte[] type) {
    ClassWriter writer =
        new ClassWriter(ClassWriter.COMPUTE_FRAMES) {
          @Override
          protected String getCommonSuperClass(String first, String second) {
            List<String> shared = ancestry(first);
            shared.retainAll(ancestry(second));
            return shared.isEmpty() ? "java/lang/Object" : shared.get(0);
          }
        };
    new ClassReader(type).accept(markingInterfaceCalls(writer), 0);
    return writer.toByteArray();
  }

  private ClassVisitor markingInterfaceCalls(ClassVisitor next) {
    return new ClassVisitor(Opcodes.ASM9, next) {
      @Override
      public MethodVisitor visitMethod(int access, String name, String type, String signature, String[] thrown) {
        return new MethodVisitor(Opcodes.ASM9, super.visitMethod(access, name, type, signature, thrown)) {
          @Override
          public void visitMethodInsn(int opcode, String owner, String method, String descriptor, boolean marked) {
            boolean direct = opcode == Opcodes.INVOKESTATIC || opcode == Opcodes.INVOKESPECIAL;
            boolean ofInterface = marked || direct && (header(owner).access & Opcodes.ACC_INTERFACE) != 0;
            super.visitMethodInsn(opcode, owner, method, descriptor, ofInterface);
          }
        };
      }
    };
  }

  /** The class and its superclasses, as far as they can be found. */
  private List<String> ancestry(String name) {
    List<String> names = new ArrayList<>();
    for (; name != null; name = header(name).parent) {
      names.add(name);
    }
    return names;
  }

  private Header header(String name) {
    return headers.computeIfAbsent(name, Mender::headerOnClassPath);
  }

  private static Header headerOnClassPath(String name) {
    try (InputStream bytes = ClassLoader.getSystemResourceAsStream(name + ".class")) {
      if (bytes == null) {
        return new Header(null, 0);
      }
      ClassReader type = new ClassReader(bytes);
      return new Header(type.getSuperName(), type.getAccess());
    } catch (IOException error) {
      throw new UncheckedIOException(name, error);
    }
  }

  private static String internalName(String descriptor) {
    return descriptor.substring(1, descriptor.length() - 1);
  }
}
