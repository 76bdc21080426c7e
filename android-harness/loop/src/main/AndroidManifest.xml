<manifest xmlns:android="http://schemas.android.com/apk/res/android" xmlns:tools="http://schemas.android.com/tools">
  <!-- ONNX Runtime's library brings these, and a provider, for telemetry that names the models. -->
  <uses-permission android:name="android.permission.INTERNET" tools:node="remove"/>
  <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" tools:node="remove"/>
  <application android:label="dgcloud loop" android:theme="@android:style/Theme.Material.NoActionBar">
    <provider android:name="ai.onnxruntime.TelemetryInitializer" android:authorities="unused" tools:node="remove"/>
    <meta-data android:name="com.google.test.loops" android:value="64"/>
    <!-- A configuration change must not recreate the activity, which would start the loop again. -->
    <activity
        android:name=".LoopActivity"
        android:configChanges="density|fontScale|keyboard|keyboardHidden|layoutDirection|locale|mcc|mnc|navigation|orientation|screenLayout|screenSize|smallestScreenSize|uiMode"
        android:exported="true"
        android:screenOrientation="locked"
        android:showWhenLocked="true"
        android:turnScreenOn="true">
      <intent-filter>
        <action android:name="android.intent.action.MAIN"/>
        <category android:name="android.intent.category.LAUNCHER"/>
      </intent-filter>
      <intent-filter>
        <action android:name="com.google.intent.action.TEST_LOOP"/>
        <category android:name="android.intent.category.DEFAULT"/>
        <data android:mimeType="application/javascript"/>
      </intent-filter>
    </activity>
  </application>
</manifest>
