package android.content.res;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

public final class AssetManager {
  private final ZipFile archive;

  public AssetManager(String apk) throws IOException {
    archive = new ZipFile(apk);
  }

  public InputStream open(String path) throws IOException {
    ZipEntry asset = archive.getEntry("assets/" + path);
    if (asset == null) {
      throw new FileNotFoundException(path);
    }
    return archive.getInputStream(asset);
  }
}
