import android.app.Activity;
import android.app.ActivityThread;
import android.app.Application;
import android.app.Instrumentation;
import android.content.ComponentName;
import android.content.Context;
import android.content.ContextWrapper;
import android.content.Intent;
import android.content.pm.InstrumentationInfo;
import android.content.pm.PackageInfo;
import android.content.pm.PackageManager;
import android.content.res.AssetManager;
import android.os.Bundle;
import androidx.test.runner.AndroidJUnitRunner;
import org.robolectric.shadow.api.Shadow;
import org.robolectric.shadows.ShadowPackageManager;
import org.robolectric.util.ReflectionHelpers;

/** The APK's own AndroidJUnitRunner, with the calls that would go to Android's system server answered here. */
final class Runner extends AndroidJUnitRunner {
  /** Plays `am instrument -r -w`. */
  static void launch(Application app, String testApk) {
    PackageManager packages = app.getPackageManager();
    PackageInfo test = packages.getPackageArchiveInfo(testApk, PackageManager.GET_INSTRUMENTATION);
    InstrumentationInfo declared = test.instrumentation[0];
    if (!declared.name.equals(AndroidJUnitRunner.class.getName())
        || !declared.targetPackage.equals(app.getPackageName())) {
      throw new IllegalStateException("The test APK instruments " + declared.targetPackage + " with " + declared.name);
    }
    Shadow.<ShadowPackageManager>extract(packages).installPackage(test);
    Phone.Packages.instrumentation = declared;

    Runner runner = new Runner();
    ActivityThread thread = ActivityThread.currentActivityThread();
    ReflectionHelpers.setField(runner, "mThread", thread);
    ReflectionHelpers.setField(runner, "mMessageQueue", app.getMainLooper().getQueue());
    ReflectionHelpers.setField(runner, "mInstrContext", testContext(app, test.packageName, testApk));
    ReflectionHelpers.setField(runner, "mAppContext", app);
    ReflectionHelpers.setField(runner, "mComponent", new ComponentName(test.packageName, declared.name));
    Bundle arguments = Events.arguments();
    Instrumentation robolectrics = thread.getInstrumentation();
    // Espresso finds the resumed activity through the instrumentation that the activity thread calls.
    ReflectionHelpers.setField(thread, "mInstrumentation", runner);
    robolectrics.runOnMainSync(() -> runner.onCreate(arguments));
  }

  /** As on a phone, only this context has the test APK's assets. */
  private static Context testContext(Context app, String packageName, String apk) {
    AssetManager assets = new AssetManager();
    assets.addAssetPath(apk);
    return new ContextWrapper(app) {
      @Override
      public AssetManager getAssets() {
        return assets;
      }

      @Override
      public String getPackageName() {
        return packageName;
      }

      @Override
      public String getPackageCodePath() {
        return apk;
      }
    };
  }

  @Override
  public Activity startActivitySync(Intent intent) {
    return Phone.launch(intent);
  }

  @Override
  public void sendStatus(int code, Bundle status) {
    Events.status(code, status);
  }

  @Override
  public void finish(int code, Bundle result) {
    Events.result(code, result);
    Events.finish();
  }
}
