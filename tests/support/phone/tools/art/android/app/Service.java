package android.app;

import android.content.Context;
import android.content.ContextWrapper;
import android.content.Intent;
import android.os.IBinder;

/** A service that is only ever bound. */
public abstract class Service extends ContextWrapper {
  public Service() {
    super(null);
  }

  /** The system's part. */
  public final void attach(Context app) {
    attachBaseContext(app);
  }

  public abstract IBinder onBind(Intent intent);

  public void onDestroy() {}
}
