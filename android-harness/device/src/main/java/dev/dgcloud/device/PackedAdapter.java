package dev.dgcloud.device;

import android.content.Context;
import dev.dgcloud.core.Adapter;

/** A library that is known by the release that was packed. Most cannot say their own, and LiteRT says TensorFlow's. */
abstract class PackedAdapter implements Adapter {
  final Context apk;

  PackedAdapter(Context apk) {
    this.apk = apk;
  }

  @Override
  public final String version() {
    return BuildConfig.RUNTIME_VERSION;
  }
}
