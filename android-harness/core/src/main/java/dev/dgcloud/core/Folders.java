package dev.dgcloud.core;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;

/** Scratch folders. */
public final class Folders {
  private Folders() {}

  /** Creates the folder, or removes what is in it. */
  public static File emptied(File folder) throws IOException {
    for (File child : children(folder)) {
      if (child.isDirectory()) {
        emptied(child);
      }
      Files.delete(child.toPath());
    }
    Files.createDirectories(folder.toPath());
    return folder;
  }

  public static long sizeBytes(File folder) {
    long total = 0;
    for (File child : children(folder)) {
      total += child.isDirectory() ? sizeBytes(child) : child.length();
    }
    return total;
  }

  private static File[] children(File folder) {
    File[] children = folder.listFiles();
    return children == null ? new File[0] : children;
  }
}
