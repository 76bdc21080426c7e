package dev.dgcloud.bench;

import android.os.Bundle;
import java.nio.charset.StandardCharsets;

/** Instrumentation arguments. Where a farm takes only letters and digits, `name` comes as `nameHex`. */
final class Arguments {
  private Arguments() {}

  static String text(Bundle arguments, String name, String fallback) {
    String hex = arguments.getString(name + "Hex");
    if (hex == null) {
      return arguments.getString(name, fallback);
    }
    if (!hex.matches("[0-9a-f]*") || hex.length() % 2 != 0) {
      throw new IllegalArgumentException(name + "Hex must be pairs of hex digits, not '" + hex + "'");
    }
    byte[] bytes = new byte[hex.length() / 2];
    for (int index = 0; index < bytes.length; index++) {
      bytes[index] = (byte) Integer.parseInt(hex.substring(2 * index, 2 * index + 2), 16);
    }
    return new String(bytes, StandardCharsets.UTF_8);
  }
}
