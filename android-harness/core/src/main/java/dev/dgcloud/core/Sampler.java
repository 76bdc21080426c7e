package dev.dgcloud.core;

import dev.dgcloud.core.Records.Series;
import java.util.Arrays;

/**
 * Counts every inference in its totals, and keeps a bounded, evenly spaced sample of them. It keeps or drops whole
 * walks, so that no step is left out.
 */
final class Sampler {
  private final Series series = new Series();
  private final int maxSamples;
  private final int steps;
  private long[] kept = new long[256];
  private int size;

  Sampler(int maxSamples, int steps) {
    this.maxSamples = maxSamples;
    this.steps = steps <= maxSamples ? steps : 1;
  }

  void add(long ns) {
    if (series.count / steps % series.stride == 0) {
      keep(ns);
    }
    series.count++;
    series.sumNs += ns;
    series.sumSquaresNs2 += (double) ns * ns;
    series.minNs = Math.min(series.minNs, ns);
    series.maxNs = Math.max(series.maxNs, ns);
  }

  Series series() {
    series.samplesNs = Arrays.copyOf(kept, size);
    return series;
  }

  private void keep(long ns) {
    if (size == kept.length) {
      kept = Arrays.copyOf(kept, 2 * size);
    }
    kept[size++] = ns;
    if (size > maxSamples) {
      dropOddWalks();
    }
  }

  private void dropOddWalks() {
    int left = 0;
    for (int i = 0; i < size; i++) {
      if (i / steps % 2 == 0) {
        kept[left++] = kept[i];
      }
    }
    size = left;
    series.stride *= 2;
  }
}
