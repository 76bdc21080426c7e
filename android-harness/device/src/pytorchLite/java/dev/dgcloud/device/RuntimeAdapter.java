package dev.dgcloud.device;

import android.content.Context;
import org.pytorch.LiteModuleLoader;
import org.pytorch.Module;

/** PyTorch Mobile with the lite interpreter. */
final class RuntimeAdapter extends TorchScriptAdapter {
  RuntimeAdapter(Context apk) {
    super(apk, "pytorch_jni_lite");
  }

  @Override
  Module loadModule(String path) {
    return LiteModuleLoader.load(path);
  }

  /** Later releases gave the lite build a class of its own for this. */
  @Override
  void setThreads(int count) throws Exception {
    Class<?> owner;
    try {
      owner = Class.forName("org.pytorch.LitePyTorchAndroid");
    } catch (ClassNotFoundException earlier) {
      owner = Class.forName("org.pytorch.PyTorchAndroid");
    }
    Reflection.call(owner.getMethod("setNumThreads", int.class), null, count);
  }
}
