<!-- These count only in the manifest of the app whose process runs the benchmark, never in the test APK's. -->
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <!-- Farms' test runners hold a wake lock, and dismiss the lock screen, through the app. -->
  <uses-permission android:name="android.permission.WAKE_LOCK"/>
  <uses-permission android:name="android.permission.DISABLE_KEYGUARD"/>
  <!-- A launch's process opens the test APK, which Android 11 may otherwise hide from the app. -->
  <queries><package android:name="dev.dgcloud.bench"/></queries>
  <uses-feature android:name="android.hardware.npu" android:required="false"/>

  <!-- Some runtimes pass tensors as arrays. From Android 12, a vendor's library loads only if it is listed here. -->
  <application android:allowBackup="false" android:largeHeap="true">
    <service android:name="dev.dgcloud.stage.LaunchService" android:exported="false" android:process=":launch"/>

    <!-- GPU -->
    <uses-native-library android:name="libOpenCL.so" android:required="false"/>
    <uses-native-library android:name="libOpenCL-car.so" android:required="false"/>
    <uses-native-library android:name="libOpenCL-pixel.so" android:required="false"/>
    <uses-native-library android:name="libvndksupport.so" android:required="false"/>

    <!-- Qualcomm -->
    <uses-native-library android:name="libcdsprpc.so" android:required="false"/>
    <uses-native-library android:name="libadsprpc.so" android:required="false"/>

    <!-- Google Tensor -->
    <uses-native-library android:name="libedgetpu_util.so" android:required="false"/>
    <uses-native-library android:name="libedgetpu_litert.so" android:required="false"/>

    <!-- Samsung -->
    <uses-native-library android:name="libenn_public_api_cpp.so" android:required="false"/>

    <!-- MediaTek -->
    <uses-native-library android:name="libneuron_sys_util.mtk.so" android:required="false"/>
    <uses-native-library android:name="libneuronusdk_adapter.mtk.so" android:required="false"/>
    <uses-native-library android:name="libneuronusdk_adapter.9.mtk.so" android:required="false"/>
    <uses-native-library android:name="libneuron_adapter_mgvi.so" android:required="false"/>
    <uses-native-library android:name="libapuwareutils_v2.mtk.so" android:required="false"/>
    <uses-native-library android:name="libapuwareutils.mtk.so" android:required="false"/>
    <uses-native-library android:name="libapuwareapusys_v2.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpuop_mtk_nn.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpuop_mtk_cv.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_runtime_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_engine_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_pattern_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpuop25_mtk_nn.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpuop25_mtk_cv.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_runtime_25_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_engine_25_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_pattern_25_pub.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_config.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpup30_mtk_nn.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpup30_mtk_cv.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_runtime_30.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_engine_30.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpu_pattern_30.mtk.so" android:required="false"/>
    <uses-native-library android:name="libmvpuop30_mtk_nn.mtk.so" android:required="false"/>
  </application>
</manifest>
