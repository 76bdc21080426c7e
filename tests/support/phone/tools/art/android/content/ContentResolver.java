package android.content;

import android.net.Uri;
import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.OutputStream;

/** Knows only `file:` addresses. */
public class ContentResolver {
  public OutputStream openOutputStream(Uri address) throws FileNotFoundException {
    return new FileOutputStream(address.getPath());
  }
}
