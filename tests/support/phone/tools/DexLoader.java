import dalvik.system.BaseDexClassLoader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.annotation.RealObject;

/**
 * A class loader that the harness makes for one of its libraries. A JVM reads no dex, so this takes the classes
 * that were converted from the same asset.
 */
@Implements(BaseDexClassLoader.class)
public class DexLoader {
  @RealObject private ClassLoader loader;
  private Path nativeFolder;
  private ZipFile classes;

  @Implementation
  protected void __constructor__(
      String dexPath, String librarySearchPath, ClassLoader parent, ClassLoader[] before, ClassLoader[] after,
      boolean trusted) throws IOException {
    Path prepared = OwnLibraries.replaceNativeFiles(Path.of(dexPath));
    classes = new ZipFile(prepared.resolve("classes.jar").toFile());
    nativeFolder = Path.of(librarySearchPath);
  }

  /** Android's own classes would have come from the boot class loader, which on a JVM has only Java's. */
  @Implementation
  protected Class<?> findClass(String name) throws ClassNotFoundException {
    ZipEntry entry = classes.getEntry(name.replace('.', '/') + ".class");
    if (entry != null) {
      return define(name, entry);
    }
    if (List.of("android", "dalvik").contains(name.split("\\.")[0])) {
      return DexLoader.class.getClassLoader().loadClass(name);
    }
    throw new ClassNotFoundException(name);
  }

  @Implementation
  protected String findLibrary(String name) {
    Path file = nativeFolder.resolve(System.mapLibraryName(name));
    return Files.exists(file) ? file.toString() : null;
  }

  @Implementation
  protected java.net.URL findResource(String name) {
    return null;
  }

  private Class<?> define(String name, ZipEntry entry) {
    try {
      byte[] bytes = classes.getInputStream(entry).readAllBytes();
      Method define = ClassLoader.class.getDeclaredMethod("defineClass", String.class, byte[].class, int.class, int.class);
      define.setAccessible(true);
      return (Class<?>) define.invoke(loader, name, bytes, 0, bytes.length);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    } catch (ReflectiveOperationException error) {
      throw new LinkageError(name, error);
    }
  }
}
