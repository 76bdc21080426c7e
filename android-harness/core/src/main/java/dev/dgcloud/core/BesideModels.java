package dev.dgcloud.core;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** Models that were too large for the APK, and that the farm put on the device. They are loaded where they lie. */
final class BesideModels {
  private static final int CHUNK_BYTES = 1 << 20;

  private final File root;
  private final Pulse pulse;
  private final Set<String> verified = new HashSet<>();

  /** False where another process has checked the files. */
  boolean verifies = true;

  BesideModels(File root, Pulse pulse) {
    this.root = root;
    this.pulse = pulse;
  }

  /** The model's file, once it and its external data are known to be the plan's own bytes. */
  File find(Plan.ModelFile model) throws Failure, NoSuchAlgorithmException {
    File folder = new File(root, model.identitySha256);
    File file = new File(folder, model.fileName);
    if (verifies && !verified.contains(model.identitySha256)) {
      verify(file, model.blob);
      for (Map.Entry<String, Plan.Blob> companion : model.companions.entrySet()) {
        verify(new File(folder, companion.getKey()), companion.getValue());
      }
      verified.add(model.identitySha256);
    }
    return file;
  }

  private void verify(File file, Plan.Blob blob) throws Failure, NoSuchAlgorithmException {
    String request = "The model travels beside the APK, and " + file;
    if (!file.isFile()) {
      throw new Failure(request + " did not arrive", null);
    }
    if (file.length() != blob.sizeBytes) {
      throw new Failure(request + " has " + file.length() + " bytes in place of " + blob.sizeBytes, null);
    }
    try {
      if (!sha256(file).equals(blob.sha256)) {
        throw new Failure(request + " is damaged: its SHA-256 is not the plan's", null);
      }
    } catch (IOException error) {
      throw new Failure(request + " cannot be read by the app", error);
    }
  }

  private String sha256(File file) throws IOException, NoSuchAlgorithmException {
    MessageDigest digest = MessageDigest.getInstance("SHA-256");
    try (InputStream stream = new FileInputStream(file)) {
      byte[] chunk = new byte[CHUNK_BYTES];
      for (int length = stream.read(chunk); length >= 0; length = stream.read(chunk)) {
        digest.update(chunk, 0, length);
        pulse.beatIfDue();
      }
    }
    return String.format("%064x", new BigInteger(1, digest.digest()));
  }
}
