package android.app;

import android.content.ContextWrapper;
import android.content.Intent;
import android.os.Bundle;
import android.view.View;
import android.view.Window;
import java.util.concurrent.CountDownLatch;

/** An activity with no screen. It is in front from its launch until it finishes. */
public class Activity extends ContextWrapper {
  public final CountDownLatch finished = new CountDownLatch(1);
  private Application app;
  private Intent intent;

  public Activity() {
    super(null);
  }

  /** The system's part. */
  public final void launch(Application app, Intent intent) {
    this.app = app;
    this.intent = intent;
    attachBaseContext(app);
    onCreate(null);
    onResume();
  }

  protected void onCreate(Bundle state) {}

  protected void onResume() {
    app.dispatchActivityResumed(this);
  }

  public void finish() {
    app.dispatchActivityPaused(this);
    finished.countDown();
  }

  public final Application getApplication() {
    return app;
  }

  public Intent getIntent() {
    return intent;
  }

  public Window getWindow() {
    return new Window();
  }

  public void setContentView(View view) {}

  public final void runOnUiThread(Runnable work) {
    work.run();
  }
}
