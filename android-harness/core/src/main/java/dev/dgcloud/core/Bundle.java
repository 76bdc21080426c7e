package dev.dgcloud.core;

import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.File;
import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ReadableByteChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A plan and its blobs. */
public final class Bundle {
  private static final int CHUNK_BYTES = 1 << 16;

  /** Opens `plan.json` or `blobs/SHA256`. */
  public interface Source {
    InputStream open(String path) throws IOException;
  }

  final Plan plan;
  final String planHash;

  /** Where the models lie that the source lacks. */
  final File besideFolder;

  private final Source source;

  /** For a source that holds every model. */
  public Bundle(Source source) throws IOException {
    this(source, null);
  }

  public Bundle(Source source, File besideFolder) throws IOException {
    this.source = source;
    this.besideFolder = besideFolder;
    ByteArrayOutputStream json = new ByteArrayOutputStream();
    copy("plan.json", json);
    plan = Json.GSON.fromJson(new String(json.toByteArray(), StandardCharsets.UTF_8), Plan.class);
    planHash = sha256(json.toByteArray()).substring(0, 16);
    if (plan.format != Plan.FORMAT) {
      throw new IOException("The plan has format " + plan.format + ", and this harness reads " + Plan.FORMAT);
    }
  }

  /** Whether the first library is the APK's own. The others are assets. */
  public boolean usesOwnLibrary() {
    return plan.libraries.isEmpty() || plan.libraries.get(0).isOwn;
  }

  /** Zero where the APK's own library is the only one. */
  public int listedLibraries() {
    return plan.libraries.size();
  }

  List<Tensor> inputs(List<Plan.StoredTensor> stored) throws IOException {
    List<Tensor> inputs = new ArrayList<>();
    for (Plan.StoredTensor input : stored) {
      inputs.add(tensor(input));
    }
    return inputs;
  }

  Tensor tensor(Plan.StoredTensor stored) throws IOException {
    ByteBuffer data = OffHeap.allocate(stored.blob.sizeBytes);
    fill(data, stored);
    return new Tensor(stored.name, stored.dtype, stored.shape, stored.scalar, data);
  }

  void fill(ByteBuffer data, Plan.StoredTensor stored) throws IOException {
    ByteBuffer writer = data.duplicate();
    try (ReadableByteChannel reader = Channels.newChannel(source.open(path(stored.blob)))) {
      while (writer.hasRemaining()) {
        if (reader.read(writer) < 0) {
          throw new EOFException("The tensor '" + stored.name + "' is cut short");
        }
      }
    }
  }

  /** Whether the source has all of the model's files. */
  boolean holds(Plan.ModelFile model) throws IOException {
    List<Plan.Blob> blobs = new ArrayList<>(model.companions.values());
    blobs.add(model.blob);
    try {
      for (Plan.Blob blob : blobs) {
        source.open(path(blob)).close();
      }
      return true;
    } catch (FileNotFoundException absent) {
      return false;
    }
  }

  /** Runtimes load files, not assets. A model that is already in the folder is not copied again. */
  File unpack(Plan.ModelFile model, File models) throws IOException {
    File folder = new File(models, model.identitySha256).getCanonicalFile();
    File file = new File(folder, model.fileName);
    unpack(model.blob, file);
    for (Map.Entry<String, Plan.Blob> companion : model.companions.entrySet()) {
      File target = new File(folder, companion.getKey()).getCanonicalFile();
      if (!target.toPath().startsWith(folder.toPath())) {
        throw new IOException("The external data '" + companion.getKey() + "' lies outside the model's folder");
      }
      unpack(companion.getValue(), target);
    }
    return file;
  }

  private void unpack(Plan.Blob blob, File target) throws IOException {
    if (target.isFile() && target.length() == blob.sizeBytes) {
      return;
    }
    Files.createDirectories(target.getParentFile().toPath());
    try (FileOutputStream file = new FileOutputStream(target)) {
      copy(path(blob), file);
      file.getFD().sync(); // Or the kernel would write it out while the model is being timed.
    }
  }

  private void copy(String path, OutputStream target) throws IOException {
    try (InputStream stream = source.open(path)) {
      byte[] chunk = new byte[CHUNK_BYTES];
      for (int length = stream.read(chunk); length >= 0; length = stream.read(chunk)) {
        target.write(chunk, 0, length);
      }
    }
  }

  private static String path(Plan.Blob blob) {
    return "blobs/" + blob.sha256;
  }

  private static String sha256(byte[] content) {
    try {
      return String.format("%064x", new BigInteger(1, MessageDigest.getInstance("SHA-256").digest(content)));
    } catch (NoSuchAlgorithmException error) {
      throw new AssertionError("Every Java platform has SHA-256", error);
    }
  }
}
