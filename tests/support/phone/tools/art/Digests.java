import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.security.MessageDigestSpi;
import java.security.Provider;
import java.security.SecureRandomSpi;

/** The two services that the harness takes from Conscrypt, whose native half Debian does not have. */
public final class Digests extends Provider {
  public Digests() {
    super("Digests", 1, "SHA-256 from BoringSSL, and the kernel's random bytes");
    put("MessageDigest.SHA-256", Sha256.class.getName());
    put("SecureRandom.SHA1PRNG", KernelRandom.class.getName());
  }

  private static native byte[] begin();

  private static native void add(byte[] context, byte[] bytes, int offset, int length);

  private static native byte[] end(byte[] context);

  public static final class Sha256 extends MessageDigestSpi {
    private byte[] context = begin();

    @Override
    protected void engineUpdate(byte value) {
      add(context, new byte[] {value}, 0, 1);
    }

    @Override
    protected void engineUpdate(byte[] bytes, int offset, int length) {
      add(context, bytes, offset, length);
    }

    @Override
    protected byte[] engineDigest() {
      byte[] digest = end(context);
      engineReset();
      return digest;
    }

    @Override
    protected void engineReset() {
      context = begin();
    }
  }

  public static final class KernelRandom extends SecureRandomSpi {
    @Override
    protected void engineSetSeed(byte[] ignored) {}

    @Override
    protected void engineNextBytes(byte[] bytes) {
      try (DataInputStream source = new DataInputStream(new FileInputStream("/dev/urandom"))) {
        source.readFully(bytes);
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }

    @Override
    protected byte[] engineGenerateSeed(int sizeBytes) {
      byte[] seed = new byte[sizeBytes];
      engineNextBytes(seed);
      return seed;
    }
  }
}
