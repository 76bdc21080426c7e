import com.googlecode.d2j.DexConstants;
import com.googlecode.d2j.dex.Dex2jar;
import com.googlecode.d2j.node.DexClassNode;
import com.googlecode.d2j.node.DexFileNode;
import com.googlecode.d2j.reader.DexFileReader;
import com.googlecode.d2j.reader.MultiDexFileReader;
import com.googlecode.d2j.smali.BaksmaliDumper;
import com.googlecode.d2j.util.Out;
import com.googlecode.d2j.visitors.DexFileVisitor;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Undex CACHE DEX...: converts dex back to classes, and prints the folders in CACHE that hold them.
 *
 * <p>A Java package is converted once, and kept under the hash of its code. Most of an APK is Espresso and
 * Kotlin, which every runtime's APK shares, and which a change to the harness leaves as they were.
 */
public class Undex {
  public static void main(String[] args) throws Exception {
    DexFileNode dex = new DexFileNode();
    for (int i = 1; i < args.length; i++) {
      new DexFileReader(Files.readAllBytes(Path.of(args[i]))).accept(dex, DexFileReader.SKIP_DEBUG);
    }
    Map<String, List<DexClassNode>> packages = new TreeMap<>();
    for (DexClassNode type : dex.clzs) {
      // Robolectric is itself a JUnit runner, and never loads a second JUnit.
      if (!type.className.matches("L(org/)?junit/.*")) {
        String name = type.className.substring(0, type.className.lastIndexOf('/') + 1);
        packages.computeIfAbsent(name, key -> new ArrayList<>()).add(type);
      }
    }
    Mender mender = new Mender(dex);
    for (List<DexClassNode> classes : packages.values()) {
      Path folder = Path.of(args[0], hash(classes));
      if (!Files.exists(folder)) {
        Path partial = Files.createTempDirectory(folder.getParent(), "partial");
        convert(classes, mender, partial);
        Files.move(partial, folder, StandardCopyOption.ATOMIC_MOVE);
      }
      System.out.println(folder);
    }
  }

  private static void convert(List<DexClassNode> classes, Mender mender, Path folder) throws IOException {
    MultiDexFileReader onlyThese =
        new MultiDexFileReader(List.of()) {
          @Override
          public void accept(DexFileVisitor visitor, int config) {
            visitor.visitDexFileVersion(DexConstants.DEX_038); // Gives Java 8 classes, whose interfaces may have code.
            classes.forEach(type -> type.accept(visitor));
          }
        };
    Dex2jar.from(onlyThese).dontSanitizeNames(true).topoLogicalSort().skipDebug().doTranslate(folder);
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        Files.write(file, mender.mend(Files.readAllBytes(file)));
      }
    }
  }

  /** Of the disassembly, because a class's own bytes hold indexes that shift with the rest of the dex. */
  private static String hash(List<DexClassNode> classes) throws Exception {
    MessageDigest digest = MessageDigest.getInstance("SHA-256");
    Out lines =
        new Out() {
          @Override
          public void s(String text) {
            digest.update((text + "\n").getBytes(StandardCharsets.UTF_8));
          }

          @Override
          public void s(String format, Object... values) {
            s(format + Arrays.toString(values));
          }

          @Override
          public void push() {}

          @Override
          public void pop() {}
        };
    classes.forEach(type -> new BaksmaliDumper().baksmaliClass(type, lines));
    return HexFormat.of().formatHex(digest.digest(), 0, 12);
  }
}
