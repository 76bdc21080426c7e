package dev.dgcloud.device;

import android.app.Activity;
import android.app.Application;
import android.content.Intent;
import android.os.Bundle;

/** Knows whether an activity of this process is in front. */
final class Foreground implements Application.ActivityLifecycleCallbacks {
  private volatile boolean resumed;
  private volatile Activity activity;

  boolean isResumed() {
    return resumed;
  }

  /** Android may ignore this, and a system's own prompt stays on top in any case. */
  void returnToFront() {
    if (activity != null) {
      activity.startActivity(new Intent(activity, activity.getClass()).addFlags(Intent.FLAG_ACTIVITY_REORDER_TO_FRONT));
    }
  }

  @Override
  public void onActivityResumed(Activity activity) {
    this.activity = activity;
    resumed = true;
  }

  @Override
  public void onActivityPaused(Activity activity) {
    resumed = false;
  }

  @Override
  public void onActivityCreated(Activity activity, Bundle state) {}

  @Override
  public void onActivityStarted(Activity activity) {}

  @Override
  public void onActivityStopped(Activity activity) {}

  @Override
  public void onActivitySaveInstanceState(Activity activity, Bundle state) {}

  @Override
  public void onActivityDestroyed(Activity activity) {}
}
