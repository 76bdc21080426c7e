package android.icu.util;

import java.util.Locale;

/** libcore asks for a currency before it formats any fraction, and the real class needs most of ICU4J. */
public final class Currency {
  private final String code;

  private Currency(String code) {
    this.code = code;
  }

  public static Currency getInstance(String code) {
    return new Currency(code);
  }

  public static Currency getInstance(Locale locale) {
    return new Currency("USD");
  }

  public String getCurrencyCode() {
    return code;
  }

  public String getSymbol(Locale locale) {
    return code;
  }
}
