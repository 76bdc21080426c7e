package dev.dgcloud.device;

import android.content.Context;
import com.sun.jna.Pointer;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Unsupported;
import java.io.File;

/** llama.cpp. */
final class RuntimeAdapter extends PackedAdapter {
  RuntimeAdapter(Context apk) {
    super(apk);
  }

  @Override
  public Loader open(LoadRequest request) throws Exception {
    LlamaLibrary llama = LlamaLibrary.of(apk);
    for (String backend : new String[] {"cpu", request.scenario.backend}) {
      if (llama.device(backend) == null) {
        throw new Unsupported("This build of llama.cpp finds no " + backend + " that it can use on this device");
      }
    }
    Pointer device = llama.device(request.scenario.backend);
    return new Loader() {
      @Override
      public Backend observe() {
        try (LlamaModel model = new LlamaModel(llama, request, device, false)) {
          return model.backend();
        }
      }

      @Override
      public Session load(File cache) {
        return new LlamaModel(llama, request, device, false);
      }

      @Override
      public Session loadForPair() {
        return new LlamaModel(llama, request, device, true);
      }
    };
  }
}
