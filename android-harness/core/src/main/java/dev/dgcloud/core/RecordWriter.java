package dev.dgcloud.core;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.security.SecureRandom;
import java.util.Base64;
import java.util.zip.CRC32;
import java.util.zip.DeflaterOutputStream;

/** Frames records as docs/records.md says, so that they survive logcat. */
final class RecordWriter {
  private static final int PART_CHARS = 3000;

  private final Outlet outlet;
  private final String origin;
  private int sequence;

  RecordWriter(Outlet outlet, String planHash, String run) {
    this.outlet = outlet;
    this.origin = planHash + " " + run + " " + String.format("%08x", new SecureRandom().nextInt());
  }

  synchronized void write(Object record) throws IOException {
    String payload = encode(record);
    String header = origin + " " + sequence++;
    CRC32 crc = new CRC32();
    crc.update((header + " " + payload).getBytes(StandardCharsets.UTF_8));
    String checksum = String.format("%08x", crc.getValue());
    int parts = (payload.length() + PART_CHARS - 1) / PART_CHARS;
    for (int part = 1; part <= parts; part++) {
      String text = payload.substring((part - 1) * PART_CHARS, Math.min(part * PART_CHARS, payload.length()));
      outlet.write("DGCLOUD1 " + header + " " + part + "/" + parts + " " + checksum + " " + text + ";");
    }
  }

  private static String encode(Object record) throws IOException {
    ByteArrayOutputStream compressed = new ByteArrayOutputStream();
    try (OutputStream deflater = new DeflaterOutputStream(compressed)) {
      deflater.write(Json.GSON.toJson(record).getBytes(StandardCharsets.UTF_8));
    }
    return Base64.getEncoder().encodeToString(compressed.toByteArray());
  }
}
