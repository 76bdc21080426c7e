<manifest xmlns:android="http://schemas.android.com/apk/res/android" xmlns:tools="http://schemas.android.com/tools">
  <!-- ONNX Runtime's library brings these, and a provider, for telemetry that names the models. -->
  <uses-permission android:name="android.permission.INTERNET" tools:node="remove"/>
  <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" tools:node="remove"/>
  <application android:label="dgcloud benchmark">
    <provider android:name="ai.onnxruntime.TelemetryInitializer" android:authorities="unused" tools:node="remove"/>
  </application>
</manifest>
