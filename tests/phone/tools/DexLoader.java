import dalvik.system.BaseDexClassLoader;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermission;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.robolectric.annotation.Implementation;
import org.robolectric.annotation.Implements;
import org.robolectric.annotation.RealObject;

/**
 * A class loader that the harness makes for one of its libraries. A JVM reads no dex and glibc has one namespace,
 * so this takes the classes and native files that separate.py made from the same asset.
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
    Path code = Path.of(dexPath);
    if (Files.getPosixFilePermissions(code).contains(PosixFilePermission.OWNER_WRITE)) {
      throw new SecurityException("Writable dex file '" + dexPath + "' is not allowed."); // As from Android 14.
    }
    Path prepared = Path.of(System.getProperty("phone.separate"), code.getParent().getFileName().toString());
    if (Files.mismatch(code, prepared.resolve("asset.apk")) >= 0) {
      throw new IOException(dexPath + " is not the APK's asset of that number");
    }
    classes = new ZipFile(prepared.resolve("classes.jar").toFile());
    nativeFolder = Path.of(librarySearchPath);
    for (File unpacked : nativeFolder.toFile().listFiles()) {
      Files.delete(unpacked.toPath());
      Files.copy(prepared.resolve("lib").resolve(unpacked.getName()), unpacked.toPath());
    }
    for (String line : Files.readAllLines(prepared.resolve("lib/sonames"))) {
      String[] sonameAndFile = line.split(" ");
      Files.createSymbolicLink(prepared.resolveSibling(sonameAndFile[0]), nativeFolder.resolve(sonameAndFile[1]));
    }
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
