import dev.dgcloud.core.Adapter;
import dev.dgcloud.core.Bundle;
import dev.dgcloud.core.Device;
import dev.dgcloud.core.Execution;
import dev.dgcloud.core.Launcher;
import dev.dgcloud.core.LoadRequest;
import dev.dgcloud.core.Loader;
import dev.dgcloud.core.Outlet;
import dev.dgcloud.core.Records;
import dev.dgcloud.core.Selection;
import dev.dgcloud.core.Session;
import dev.dgcloud.core.Tensor;
import java.io.File;
import java.io.FileInputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/**
 * Runs the core on the plan in FOLDER, with no Android and no runtime. A scenario's name is its script, and a
 * session's Nth inference reports N nanoseconds, unless the script has a session of its own.
 */
public class ScriptedCore implements Adapter, Device, Outlet {
  private final Random random = new Random(1);
  private String script = "";
  private int thermalReadings;
  private long nativeHeapBytes;
  private long cpuTimeMs;
  private boolean hasReturned;
  private long scriptedNs;
  private Rails rails;

  public static void main(String[] args) throws Exception {
    ScriptedCore core = new ScriptedCore();
    Bundle bundle = new Bundle(path -> new FileInputStream(new File(args[0], path)));
    List<Adapter> libraries = List.of(core, core.new Compiling(), core.new Compiling());
    new Execution(bundle, libraries, core, core, new File(args[0], "work")).run(Selection.cases(args[1]).profiling(args[2]), "-");
  }

  @Override
  public Loader open(LoadRequest request) {
    script = request.scenario.name;
    thermalReadings = 0;
    hasReturned = false;
    rails = script.startsWith("frames_rails") ? new Rails() : null;
    if (script.equals("unlinked")) {
      System.loadLibrary("absent_runtime");
    }
    boolean isCandidate = request.file.length() > 0;
    return new Loader() {
      @Override
      public Records.Backend observe() {
        boolean fallsBack =
            script.equals("paired_both_fall_back")
                || script.equals(isCandidate ? "paired_falls_back" : "baseline_falls_back");
        return new Records.Backend(fallsBack ? "cpu" : request.scenario.backend);
      }

      @Override
      public Session load(File cache) {
        nativeHeapBytes += script.equals("reuses_pages") ? 500_000_000 : 0;
        if (script.equals("stepped")) {
          return new Stepped();
        }
        if (script.startsWith("frames")) {
          return new Framed(isCandidate);
        }
        if (script.equals("paired_tail")) {
          return new Tailed(isCandidate);
        }
        if (script.equals("paired_leak") && isCandidate) {
          return new Leaky();
        }
        return script.startsWith("scattered") ? new Scattered(isCandidate) : new Counter();
      }
    };
  }

  /** A library that is ten times as fast after its first 5,000 inferences, as once ART has compiled its code. */
  private class Compiling implements Adapter {
    private long inferences;

    @Override
    public String version() {
      return null;
    }

    @Override
    public Loader open(LoadRequest request) {
      script = request.scenario.name;
      return new Loader() {
        @Override
        public Records.Backend observe() {
          return new Records.Backend(request.scenario.backend);
        }

        @Override
        public Session load(File cache) {
          return new Counter() {
            @Override
            public long infer() {
              return ++inferences > 5000 ? 100 : 1000;
            }
          };
        }
      };
    }
  }

  /** Each load has a speed of its own, and the candidate is slower on average. */
  private class Scattered extends Counter {
    private final long timeNs;

    Scattered(boolean isCandidate) {
      String[] words = script.split("_");
      double slowDown = isCandidate ? Integer.parseInt(words[1]) : 0;
      timeNs = Math.round(1e4 * (100 + slowDown + random.nextGaussian() * Integer.parseInt(words[2])));
    }

    @Override
    public long infer() {
      return timeNs + super.infer();
    }
  }

  /** Every third of the candidate's inferences takes ten times as long. */
  private class Tailed extends Counter {
    private final boolean isCandidate;

    Tailed(boolean isCandidate) {
      this.isCandidate = isCandidate;
    }

    @Override
    public long infer() {
      return super.infer() % 3 == 0 && isCandidate ? 1000 : 100;
    }
  }

  /** Moves the clock that paces frames. Its first inference, the warm-up, takes no time. */
  private class Framed extends Counter {
    private final boolean isCandidate;

    Framed(boolean isCandidate) {
      this.isCandidate = isCandidate;
      scriptedNs = 0;
    }

    @Override
    public long infer() {
      long count = super.infer();
      long tookNs = isCandidate ? 20_000_000 : 10_000_000;
      if (script.equals("frames_in_steps")) {
        tookNs = 20_000_000 + 10_000_000 * (scriptedNs / 200_000_000_000L);
      } else if (script.equals("frames_stall") && count == 101) {
        tookNs = 1_010_000_000;
      } else if (script.equals("frames_for_an_hour")) {
        tookNs = 400_000 + count * 7919 % 400_000;
      }
      scriptedNs += count == 1 ? 0 : tookNs;
      if (rails != null && count > 1) {
        rails.workUj += 3 * tookNs / 1000;
      }
      return tookNs;
    }
  }

  /**
   * Two rails that idle at 0.2 and 0.4 W, of which the first also feeds the work with 3 W. As on Android, a reading is
   * repeated until it is old, and is lowered by a share of its rise that follows Beta(1, 50).
   */
  private class Rails {
    long workUj;
    private final Random dice = new Random(2);
    private final long[] trueUj = new long[2];
    private final long[] shownUj = new long[2];
    private long takenMs;

    Records.RailReading read() {
      long nowMs = 3_600_000 + scriptedNs / 1_000_000;
      long maxAgeMs = script.endsWith("20s") ? 20_000 : 30_000;
      if (takenMs == 0 || (nowMs - takenMs > maxAgeMs && !script.endsWith("stuck"))) {
        double lostShare = 1 - Math.pow(dice.nextDouble(), 1 / 50.0);
        for (int rail = 0; rail < 2; rail++) {
          long nowUj = rail == 0 ? 200 * nowMs + workUj : 400 * nowMs;
          shownUj[rail] = nowUj - Math.round(lostShare * Math.min(10_000_000, nowUj - trueUj[rail]));
          trueUj[rail] = nowUj;
        }
        takenMs = nowMs;
      }
      Records.RailReading reading = new Records.RailReading();
      reading.readAtMs = nowMs;
      reading.add("CPU", shownUj[0], takenMs);
      reading.add("Display", shownUj[1], takenMs);
      return reading;
    }
  }

  @Override
  public Records.RailReading railReading() {
    return rails == null ? null : rails.read();
  }

  /** Its process never answers. */
  @Override
  public Launcher launcher() {
    return folder ->
        new Launcher.Started() {
          @Override
          public boolean hasDied() {
            return false;
          }

          @Override
          public void end() {
            System.out.println("ended a launch");
          }
        };
  }

  private class Leaky extends Counter {
    @Override
    public long infer() {
      nativeHeapBytes += 10_000_000;
      return super.infer();
    }
  }

  /** Takes a nanosecond for each input, and much memory for 99 of them. */
  private class Stepped extends Counter {
    private int inputCount;

    @Override
    public void bind(List<Tensor> inputs) {
      inputCount = inputs.size();
      nativeHeapBytes += inputCount == 99 ? 500_000_000 : 0;
    }

    @Override
    public long infer() {
      return inputCount;
    }
  }

  private class Counter implements Session {
    private final List<byte[]> hoard = new ArrayList<>();
    private long count;
    private boolean queued;

    @Override
    public void bind(List<Tensor> inputs) {}

    @Override
    public long infer() {
      while (script.equals("hoards")) {
        hoard.add(new byte[1 << 20]);
      }
      queued = script.equals("leaves_work_running");
      return ++count;
    }

    @Override
    public List<Tensor> outputs() throws InterruptedException {
      if (script.equals("hoards_outputs") && count == 1) {
        hoard.add(new byte[1 << 30]);
      }
      if (queued) {
        Thread.sleep(200);
        queued = false;
      }
      return List.of(Tensor.fromScalar(count));
    }

    @Override
    public void close() {
      hoard.clear();
    }
  }

  @Override
  public long nowNs() {
    return scriptedNs;
  }

  @Override
  public void sleepNs(long ns) {
    scriptedNs += ns;
  }

  @Override
  public Integer thermalStatus() {
    return script.equals("stays_hot") || (script.equals("cools") && thermalReadings++ < 2) ? 3 : 0;
  }

  @Override
  public Float thermalHeadroom() {
    return script.equals("hides_its_heat") ? 0.97f : 0.5f;
  }

  @Override
  public Long cpuTimeMs() {
    return cpuTimeMs += 30;
  }

  @Override
  public Integer batteryPercent() {
    return script.startsWith("flat") ? 5 : 80;
  }

  @Override
  public Boolean charging() {
    return script.equals("flat_charging");
  }

  @Override
  public Boolean foreground() {
    return !script.equals("stays_covered") && (!script.equals("covered") || hasReturned);
  }

  @Override
  public void returnToFront() {
    hasReturned = true;
  }

  /** The second cluster is capped from the start. */
  @Override
  public List<Double> clockCeilings() {
    return List.of(script.endsWith("capped") ? 0.42 : 1.0, 0.8);
  }

  @Override
  public List<Float> headroomSteps() {
    return script.equals("own_steps") ? List.of(0.3f, 0.9f, 1f) : null;
  }

  @Override
  public long nativeHeapBytes() {
    return nativeHeapBytes;
  }

  @Override
  public Records.DeviceFacts facts() {
    return new Records.DeviceFacts();
  }

  @Override
  public String version() {
    return null;
  }

  @Override
  public void write(String line) {
    System.out.println(line);
  }

  @Override
  public void heartbeat(String text) {
    System.out.println("heartbeat " + text);
  }
}
