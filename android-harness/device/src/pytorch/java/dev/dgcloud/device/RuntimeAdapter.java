package dev.dgcloud.device;

import android.content.Context;
import org.pytorch.Module;
import org.pytorch.PyTorchAndroid;

/** PyTorch Mobile with the full TorchScript interpreter. */
final class RuntimeAdapter extends TorchScriptAdapter {
  RuntimeAdapter(Context apk) {
    super(apk, "pytorch_jni");
  }

  @Override
  Module loadModule(String path) {
    return Module.load(path);
  }

  @Override
  void setThreads(int count) {
    PyTorchAndroid.setNumThreads(count);
  }
}
