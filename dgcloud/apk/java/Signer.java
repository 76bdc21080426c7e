import com.android.apksig.ApkSigner;
import com.android.apksig.ApkSignerEngine;
import com.android.apksig.ApkVerifier;
import com.android.apksig.DefaultApkSignerEngine;
import com.android.apksig.DefaultApkSignerEngine.SignerConfig;
import com.android.apksig.KeyConfig;
import com.android.apksig.util.DataSinks;
import com.android.apksig.util.DataSources;
import java.io.BufferedInputStream;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.nio.charset.StandardCharsets;
import java.security.KeyFactory;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.security.PrivateKey;
import java.security.SignatureException;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;

/**
 * Aligns, signs and verifies APKs with apksig.
 *
 * <p>Standard input holds fields, each a 4-byte length and then bytes: the key's algorithm, the
 * key (PKCS #8), its certificate, the APKs' minSdk, the APKs, and an empty field. An APK is its
 * input and output paths, the name and SHA-256 (base64) of some entries, and an empty field.
 * For each APK in turn it prints "verified" and the SHA-256 of the certificate found in it.
 */
public final class Signer {
  /** The last Android that reads only v1 signatures. */
  private static final int LAST_V1_SDK = 23;

  public static void main(String[] args) {
    try {
      warmUpDigest();
      signAll(new DataInputStream(new BufferedInputStream(System.in)));
      System.exit(0);
    } catch (Exception error) {
      System.out.println(error instanceof ExecutionException ? error.getCause() : error);
      System.exit(1);
    }
  }

  /**
   * The JVM uses the processor's SHA instructions only in code that it has seen called many times.
   * Many small updates get there far sooner than apksig's few large ones.
   */
  private static void warmUpDigest() throws NoSuchAlgorithmException {
    MessageDigest digest = MessageDigest.getInstance("SHA-256");
    byte[] block = new byte[64];
    for (int call = 0; call < 20_000; call++) {
      digest.update(block);
    }
  }

  private static void signAll(DataInputStream in) throws Exception {
    PrivateKey key =
        KeyFactory.getInstance(text(in)).generatePrivate(new PKCS8EncodedKeySpec(field(in)));
    X509Certificate certificate =
        (X509Certificate)
            CertificateFactory.getInstance("X.509")
                .generateCertificate(new ByteArrayInputStream(field(in)));
    SignerConfig signer =
        new SignerConfig.Builder("CERT", new KeyConfig.Jca(key), List.of(certificate)).build();
    int minSdk = Integer.parseInt(text(in));
    // Signs no entries, and so warms the code up while the caller is still checking its models.
    trusting(Map.of(), engine(signer, minSdk)).outputJarEntries();

    List<Callable<String>> jobs = new ArrayList<>();
    for (String path = text(in); !path.isEmpty(); path = text(in)) {
      File input = new File(path);
      File output = new File(text(in));
      ApkSignerEngine engine = trusting(digests(in), engine(signer, minSdk));
      jobs.add(() -> verify(sign(engine, input, output)));
    }
    int cores = Runtime.getRuntime().availableProcessors();
    for (Future<String> job : Executors.newFixedThreadPool(cores).invokeAll(jobs)) {
      System.out.println("verified " + job.get());
    }
  }

  private static ApkSignerEngine engine(SignerConfig signer, int minSdk) throws Exception {
    return new DefaultApkSignerEngine.Builder(List.of(signer), minSdk)
        .setV1SigningEnabled(true)
        .setV2SigningEnabled(true)
        .setV3SigningEnabled(false)
        .setCreatedBy("dgcloud")
        .build();
  }

  /**
   * Has the engine take these digests, and not inflate and hash their entries again. Verifying
   * still does, so a wrong one is found.
   */
  private static ApkSignerEngine trusting(Map<String, String> digests, ApkSignerEngine engine) {
    StringBuilder manifest = new StringBuilder("Manifest-Version: 1.0\r\n\r\n");
    for (Map.Entry<String, String> entry : digests.entrySet()) {
      manifest.append("Name: " + entry.getKey() + "\r\n");
      manifest.append("SHA-256-Digest: " + entry.getValue() + "\r\n\r\n");
    }
    Set<String> known =
        engine.initWith(manifest.toString().getBytes(StandardCharsets.UTF_8), digests.keySet());

    // ApkSigner announces every entry as new, and the engine's class cannot be extended.
    InvocationHandler handler =
        (proxy, method, arguments) -> {
          if (method.getName().equals("outputJarEntry") && known.contains(arguments[0])) {
            return null;
          }
          try {
            return method.invoke(engine, arguments);
          } catch (InvocationTargetException error) {
            throw error.getCause();
          }
        };
    Class<?>[] types = {ApkSignerEngine.class};
    return (ApkSignerEngine) Proxy.newProxyInstance(Signer.class.getClassLoader(), types, handler);
  }

  private static File sign(ApkSignerEngine engine, File input, File output) throws Exception {
    // Given a path, apksig would truncate the file, after which ext4 writes it to disk on closing.
    try (RandomAccessFile file = new RandomAccessFile(output, "rw")) {
      new ApkSigner.Builder(engine)
          .setInputApk(input)
          .setOutputApk(DataSinks.asDataSink(file), DataSources.asDataSource(file))
          .setAlignmentPreserved(false)
          .build()
          .sign();
    }
    return output;
  }

  /** Checks the two signatures side by side, because v1 has every entry inflated. */
  private static String verify(File apk) throws Exception {
    FutureTask<String> v2 = new FutureTask<>(() -> verify(apk, LAST_V1_SDK + 1, Integer.MAX_VALUE));
    new Thread(v2).start();
    String certificate = verify(apk, LAST_V1_SDK, LAST_V1_SDK);
    if (!certificate.equals(v2.get())) {
      throw new SignatureException(apk.getName() + " has two signers");
    }
    return certificate;
  }

  /** Gives the SHA-256 of the certificate that these versions of Android find. */
  private static String verify(File apk, int minSdk, int maxSdk) throws Exception {
    ApkVerifier.Result result =
        new ApkVerifier.Builder(apk)
            .setMinCheckedPlatformVersion(minSdk)
            .setMaxCheckedPlatformVersion(maxSdk)
            .build()
            .verify();
    boolean hasScheme =
        minSdk > LAST_V1_SDK ? result.isVerifiedUsingV2Scheme() : result.isVerifiedUsingV1Scheme();
    if (!result.isVerified() || !hasScheme) {
      throw new SignatureException(apk.getName() + " does not verify: " + result.getAllErrors());
    }
    byte[] certificate = result.getSignerCertificates().get(0).getEncoded();
    return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(certificate));
  }

  private static Map<String, String> digests(DataInputStream in) throws IOException {
    Map<String, String> digests = new HashMap<>();
    for (String name = text(in); !name.isEmpty(); name = text(in)) {
      digests.put(name, text(in));
    }
    return digests;
  }

  private static String text(DataInputStream in) throws IOException {
    return new String(field(in), StandardCharsets.UTF_8);
  }

  private static byte[] field(DataInputStream in) throws IOException {
    byte[] bytes = new byte[in.readInt()];
    in.readFully(bytes);
    return bytes;
  }
}
