package dev.dgcloud.device;

import android.app.Application;
import android.content.Context;
import android.content.res.AssetManager;
import android.os.Environment;
import dev.dgcloud.core.Adapter;
import dev.dgcloud.core.Bundle;
import dev.dgcloud.core.Execution;
import dev.dgcloud.core.Launch;
import dev.dgcloud.core.Outlet;
import dev.dgcloud.core.Selection;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Executes the plan that an APK carries, with this flavour's runtime or with the libraries beside it. */
public final class Harness {
  /** The job's token, where a farm passes none. */
  public static final String NO_RUN = "-";

  private final Application app;
  private final Context apk;
  private final Foreground foreground = new Foreground();

  /**
   * Must be made before the activity comes to the front, which it watches for.
   *
   * @param app the app whose process this is
   * @param apk the APK that holds the plan and the runtime
   */
  public Harness(Application app, Context apk) {
    this.app = app;
    this.apk = apk;
    app.registerActivityLifecycleCallbacks(foreground);
  }

  public void execute(Selection selection, String run, Outlet outlet) throws IOException {
    try {
      ProcessSetup.apply(apk);
      Bundle bundle = bundleOf(apk);
      File folder = folderOf(app);
      Phone phone = new Phone(app, foreground, new ServiceLauncher(app, apk));
      new Execution(bundle, adapters(bundle, folder), phone, outlet, folder).run(selection, run);
    } finally {
      app.unregisterActivityLifecycleCallbacks(foreground);
    }
  }

  /** The whole work of a launch's process. LaunchService finds it by name. */
  public static void launch(Context app, Context apk, File launchFolder) throws IOException {
    ProcessSetup.apply(apk);
    Bundle bundle = bundleOf(apk);
    File folder = folderOf(app);
    Launch.Libraries libraries =
        place -> {
          if (place == 0 && bundle.usesOwnLibrary()) {
            return () -> new RuntimeAdapter(apk);
          }
          return SeparateLibrary.at(place, apk, folder).unpackedAlready();
        };
    Launch.answer(launchFolder, bundle, libraries, folder);
  }

  private static Bundle bundleOf(Context apk) throws IOException {
    AssetManager assets = apk.getAssets();
    File beside = new File(Environment.getDataDirectory(), "local/tmp/dgcloud");
    return new Bundle(path -> assets.open("dgcloud/" + path), beside);
  }

  /** Not the cache folder, which Android empties when storage runs low. */
  private static File folderOf(Context app) {
    return new File(app.getFilesDir(), "dgcloud");
  }

  private List<Adapter> adapters(Bundle bundle, File folder) {
    List<Adapter> adapters = new ArrayList<>();
    if (bundle.usesOwnLibrary()) {
      adapters.add(new RuntimeAdapter(apk));
    }
    for (int place = adapters.size(); place < bundle.listedLibraries(); place++) {
      adapters.add(SeparateLibrary.at(place, apk, folder));
    }
    return adapters;
  }
}
