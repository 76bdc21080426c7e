package dev.dgcloud.device;

import com.sun.jna.Callback;
import com.sun.jna.CallbackReference;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import dev.dgcloud.core.Records.Operator;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** TFLite's telemetry profiler: it is called around each operator, and told of those inside a delegate. */
final class Telemetry {
  private static final String XNNPACK = "XNNPACK";

  /** Every calling convention of Android lets a callee leave its arguments unread. */
  public interface Ignored extends Callback {
    void invoke();
  }

  public interface Begin extends Callback {
    int invoke(Pointer self, String type, long node, long subgraph);
  }

  public interface End extends Callback {
    void invoke(Pointer self, int handle);
  }

  public interface Inner extends Callback {
    void invoke(Pointer self, String type, long elapsedUs, long index, long subgraph);
  }

  private static final class Event {
    String type;
    int index;
    int subgraph;
    boolean inner;
    long enteredNs;
    long startNs;

    /** Without the operators that it ran itself, as WHILE does. */
    long ownNs;
  }

  private final String accelerator;
  private final List<Event> events = new ArrayList<>();
  private final List<Event> running = new ArrayList<>();

  /** Held, because the library knows only their addresses. */
  private final Callback[] callbacks;

  /** TfLiteTelemetryProfilerStruct: the user's data, and then the callbacks. */
  final Memory struct;

  /** @param accelerator the back end whose delegate comes before XNNPACK, or null */
  Telemetry(String accelerator) {
    this.accelerator = accelerator == null ? null : accelerator.toUpperCase(Locale.ROOT);
    Ignored ignored =
        new Ignored() {
          @Override
          public void invoke() {}
        };
    callbacks = new Callback[] {ignored, ignored, ignored, begin(), end(), inner()};
    struct = new Memory((1L + callbacks.length) * Native.POINTER_SIZE);
    struct.clear();
    for (int i = 0; i < callbacks.length; i++) {
      struct.setPointer((1L + i) * Native.POINTER_SIZE, CallbackReference.getFunctionPointer(callbacks[i]));
    }
  }

  void forget() {
    events.clear();
    running.clear();
  }

  /** Adds what has happened since {@link #forget}, as one inference. */
  void addTo(OperatorTally tally) {
    Map<String, Integer> repeats = new HashMap<>();
    for (Event event : events) {
      String key = event.type + " " + event.subgraph + " " + event.index;
      // Each partition numbers its operators from zero. Only the entry graph is sure to run each of them once.
      if (event.inner && event.subgraph == events.get(0).subgraph) {
        key += " " + repeats.merge(key, 1, Integer::sum);
      }
      tally.add(key, operator(event), Math.max(0, event.ownNs));
    }
    tally.endInference();
  }

  private Operator operator(Event event) {
    String name = event.type + " #" + event.index;
    Operator operator = OperatorTally.operator(name, event.type, provider(event));
    operator.place.subgraph = event.subgraph;
    operator.place.node = event.inner ? null : event.index;
    return operator;
  }

  /** XNNPACK's names are such as `Add (ND, F32)`, and a partition has its delegate's. */
  private String provider(Event event) {
    if (event.type.contains("XNNPack") || (event.inner && (accelerator == null || event.type.endsWith(")")))) {
      return XNNPACK;
    }
    boolean delegated = event.inner || event.type.contains("Delegate");
    return delegated && accelerator != null ? accelerator : "CPU";
  }

  private Event record(String type, long index, long subgraph) {
    Event event = new Event();
    event.type = type;
    event.index = (int) index;
    event.subgraph = (int) subgraph;
    events.add(event);
    return event;
  }

  private void takeFromCaller(long timeNs) {
    if (!running.isEmpty()) {
      running.get(running.size() - 1).ownNs -= timeNs;
    }
  }

  private Begin begin() {
    return new Begin() {
      @Override
      public int invoke(Pointer self, String type, long node, long subgraph) {
        long enteredNs = System.nanoTime();
        Event event = record(type, node, subgraph);
        running.add(event);
        event.enteredNs = enteredNs;
        event.startNs = System.nanoTime();
        return running.size();
      }
    };
  }

  private End end() {
    return new End() {
      @Override
      public void invoke(Pointer self, int handle) {
        long endNs = System.nanoTime();
        Event event = running.remove(running.size() - 1);
        event.ownNs += endNs - event.startNs;
        takeFromCaller(System.nanoTime() - event.enteredNs);
      }
    };
  }

  private Inner inner() {
    return new Inner() {
      @Override
      public void invoke(Pointer self, String type, long elapsedUs, long index, long subgraph) {
        Event event = record(type, index, subgraph);
        event.inner = true;
        event.ownNs = 1000 * elapsedUs;
        takeFromCaller(event.ownNs);
      }
    };
  }
}
