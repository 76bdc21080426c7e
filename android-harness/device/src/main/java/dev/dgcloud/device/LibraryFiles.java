package dev.dgcloud.device;

import android.content.res.AssetManager;
import dev.dgcloud.core.Folders;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/** A separate library's files: an asset that is a whole harness built against it, and the native files in that. */
final class LibraryFiles {
  private static final int CHUNK_BYTES = 1 << 16;

  final File code;
  final File nativeFolder;

  /** Its path among the assets and under the harness's folder alike. */
  private final String name;

  private final Map<String, String> sha256s = new TreeMap<>();

  LibraryFiles(int place, File harnessFolder) {
    name = "libraries/" + place;
    code = new File(harnessFolder, name + "/code.apk");
    nativeFolder = new File(harnessFolder, name + "/lib");
  }

  void unpack(AssetManager assets) throws IOException, NoSuchAlgorithmException {
    Folders.emptied(code.getParentFile());
    Folders.emptied(nativeFolder);
    writeReadOnly(assets.open("dgcloud/" + name + ".apk"), code);
    try (ZipFile archive = new ZipFile(code)) {
      for (ZipEntry entry : Collections.list(archive.entries())) {
        String fileName = new File(entry.getName()).getName();
        if (entry.getName().equals("lib/" + Phone.abi() + "/" + fileName)) {
          sha256s.put(fileName, writeReadOnly(archive.getInputStream(entry), new File(nativeFolder, fileName)));
        }
      }
    }
  }

  /** The SHA-256 of each native file that the process has mapped from this very folder. */
  Map<String, String> mapped() throws IOException {
    String maps = new String(Files.readAllBytes(Paths.get("/proc/self/maps")), StandardCharsets.UTF_8);
    Map<String, String> mapped = new TreeMap<>(sha256s);
    // Only the path's end is sought, because an app's folder has several names.
    mapped.keySet().removeIf(fileName -> !maps.contains("/" + name + "/lib/" + fileName + "\n"));
    return mapped;
  }

  /** Returns the SHA-256. From Android 14, code that the app could write to is refused. */
  private static String writeReadOnly(InputStream source, File target) throws IOException, NoSuchAlgorithmException {
    MessageDigest digest = MessageDigest.getInstance("SHA-256");
    try (InputStream stream = source;
        FileOutputStream file = new FileOutputStream(target)) {
      if (!target.setReadOnly()) {
        throw new IOException(target + " cannot be made read-only");
      }
      byte[] chunk = new byte[CHUNK_BYTES];
      for (int length = stream.read(chunk); length >= 0; length = stream.read(chunk)) {
        file.write(chunk, 0, length);
        digest.update(chunk, 0, length);
      }
      file.getFD().sync(); // Or the kernel would write it out while a model is being timed.
    }
    return String.format("%064x", new BigInteger(1, digest.digest()));
  }
}
