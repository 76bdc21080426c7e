import android.app.ActivityManager;
import android.app.Application;
import android.content.BroadcastReceiver;
import android.content.ContentResolver;
import android.content.Context;
import android.content.Intent;
import android.content.IntentFilter;
import android.content.ServiceConnection;
import android.content.pm.ApplicationInfo;
import android.content.res.AssetManager;
import android.os.Environment;
import android.os.PowerManager;
import java.io.File;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** The one context of a process on ART. A method of Context that is not answered here throws. */
final class App extends Application {
  private final ApplicationInfo info = new ApplicationInfo();
  private final Map<String, Object> services = new HashMap<>();
  private final AssetManager assets;
  private final Services bound = new Services();

  /** In a service's process, the test APK, and the class loader of the app's own. */
  App testApk;

  ClassLoader code;

  App(String packageName, String apk, String libraries) throws IOException {
    info.packageName = packageName;
    info.sourceDir = apk;
    info.nativeLibraryDir = libraries;
    assets = new AssetManager(apk);
    for (Object service : new Object[] {new ActivityManager(), new PowerManager()}) {
      services.put(getSystemServiceName(service.getClass()), service);
    }
  }

  @Override
  public Context getApplicationContext() {
    return this;
  }

  @Override
  public ApplicationInfo getApplicationInfo() {
    return info;
  }

  @Override
  public String getPackageName() {
    return info.packageName;
  }

  @Override
  public AssetManager getAssets() {
    return assets;
  }

  @Override
  public ContentResolver getContentResolver() {
    return new ContentResolver();
  }

  @Override
  public File getFilesDir() {
    return folder("files");
  }

  @Override
  public File getCacheDir() {
    return folder("cache");
  }

  @Override
  public File getExternalFilesDir(String type) {
    return folder("external");
  }

  @Override
  public String getSystemServiceName(Class<?> type) {
    return type.getName();
  }

  @Override
  public Object getSystemService(String name) {
    return services.get(name);
  }

  @Override
  public boolean bindService(Intent intent, ServiceConnection connection, int flags) {
    bound.start(intent, connection);
    return true;
  }

  @Override
  public void unbindService(ServiceConnection connection) {
    bound.stop(connection);
  }

  @Override
  public Context createPackageContext(String packageName, int flags) {
    Services.dieIfDoomed();
    return packageName.equals(info.packageName) ? this : testApk;
  }

  @Override
  public ClassLoader getClassLoader() {
    return code;
  }

  /** No broadcast has been sent, so the phone has no battery. */
  @Override
  public Intent registerReceiver(BroadcastReceiver receiver, IntentFilter filter) {
    return null;
  }

  private File folder(String name) {
    File folder = new File(Environment.getDataDirectory(), "data/" + info.packageName + "/" + name);
    folder.mkdirs();
    return folder;
  }
}
