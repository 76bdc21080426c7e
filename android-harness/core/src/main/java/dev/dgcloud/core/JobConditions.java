package dev.dgcloud.core;

import java.util.List;

/** What the cases of one job share of the phone's state. */
final class JobConditions {
  /** All the cases wait out of one allowance, or a phone that stays warm would be paid for many times over. */
  double waitedSecs;

  /** Waiting was seen not to help. */
  boolean staysHot;

  /** Each cluster's highest ceiling so far. Some farms' phones start capped, so only a fall from it is throttling. */
  List<Double> highestCeilings;

  /** The time since the job began, or since its last rest before a feature. */
  Stopwatch worked = new Stopwatch();
}
