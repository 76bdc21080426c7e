# What Device Farm's host does with one phone, which already has both APKs. host_script.py sets the variables.
version: 0.1
android_test_host: amazon_linux_2

phases:
  pre_test:
    commands:
      # Large models arrive on external storage, which the app may not read.
      - |
        if [ "$DGCLOUD_MODELS_FROM" != none ]; then
          adb -s "$DEVICEFARM_DEVICE_UDID" shell rm -rf "$DGCLOUD_MODELS_TO" || true
          adb -s "$DEVICEFARM_DEVICE_UDID" shell mv "$DGCLOUD_MODELS_FROM" "$DGCLOUD_MODELS_TO" || true
          adb -s "$DEVICEFARM_DEVICE_UDID" shell chmod -R a+rX "$DGCLOUD_MODELS_TO" || true
        fi
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell rm -f "$DGCLOUD_RECORDS" || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell input keyevent KEYCODE_WAKEUP || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell wm dismiss-keyguard || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell logcat -G 16M || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell logcat -c || true

  # The logs are saved here too, because post_test may not run after a failure.
  test:
    commands:
      - |
        arguments=
        for part in $(seq "$DGCLOUD_ARGUMENT_PARTS"); do
          arguments=$arguments$(printenv "DGCLOUD_ARGUMENTS_$part")
        done
        {
          status=0
          timeout "$DGCLOUD_LIMIT_SECS" adb -s "$DEVICEFARM_DEVICE_UDID" shell am instrument -r -w \
            ${arguments//,/ } "$DGCLOUD_RUNNER" </dev/null 2>&1 || status=$?
          echo "$status" >"$DEVICEFARM_LOG_DIR/dgcloud-status.txt"
        } | tee "$DEVICEFARM_LOG_DIR/dgcloud-instrumentation.txt"
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell logcat -d -v threadtime >"$DEVICEFARM_LOG_DIR/dgcloud-logcat.txt" || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" shell am force-stop "$DGCLOUD_APP" || true
      - adb -s "$DEVICEFARM_DEVICE_UDID" pull "$DGCLOUD_RECORDS" "$DEVICEFARM_LOG_DIR/dgcloud-records.txt" || true
      - '[ "$DGCLOUD_MODELS_FROM" = none ] || adb -s "$DEVICEFARM_DEVICE_UDID" shell rm -rf "$DGCLOUD_MODELS_TO" || true'
      # `am instrument` exits 0 whatever happens. This colours the run in AWS's console, and decides nothing else.
      - grep -q '^OK (' "$DEVICEFARM_LOG_DIR/dgcloud-instrumentation.txt"

artifacts:
  - $DEVICEFARM_LOG_DIR
