import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.PosixFilePermission;

/** A library that the harness has unpacked for a class loader of its own. glibc cannot load its files as they are. */
final class OwnLibraries {
  private OwnLibraries() {}

  /** Swaps in the native files that separate.py made from the same asset, and returns the folder that it prepared. */
  static Path replaceNativeFiles(Path code) throws IOException {
    if (Files.getPosixFilePermissions(code).contains(PosixFilePermission.OWNER_WRITE)) {
      throw new SecurityException("Writable dex file '" + code + "' is not allowed."); // As from Android 14.
    }
    Path prepared = Paths.get(System.getProperty("phone.separate"), code.getParent().getFileName().toString());
    if (Files.size(code) != Files.size(prepared.resolve("asset.apk"))) {
      throw new IOException(code + " is not the APK's asset of that number");
    }
    Path nativeFolder = code.resolveSibling("lib");
    for (File unpacked : nativeFolder.toFile().listFiles()) {
      Files.delete(unpacked.toPath());
      Files.copy(prepared.resolve("lib").resolve(unpacked.getName()), unpacked.toPath());
    }
    for (String line : Files.readAllLines(prepared.resolve("lib/sonames"))) {
      String[] sonameAndFile = line.split(" ");
      Files.createSymbolicLink(prepared.resolveSibling(sonameAndFile[0]), nativeFolder.resolve(sonameAndFile[1]));
    }
    return prepared;
  }
}
