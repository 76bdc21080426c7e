package dev.dgcloud.device;

import com.google.gson.Gson;
import com.google.gson.annotations.SerializedName;
import dev.dgcloud.core.Records.Backend;
import dev.dgcloud.core.Records.Operator;
import dev.dgcloud.device.OptimisedGraph.Node;
import java.io.File;
import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** ONNX Runtime's profile: an event for each node of each run, and a `model_run` event as a run ends. */
final class OnnxTrace {
  private static final String KERNEL_SUFFIX = "_kernel_time";

  private static final class Event {
    String name = "";

    @SerializedName("dur")
    long durationUs;

    @SerializedName("ts")
    long startUs;

    Details args;
    transient boolean nested;
    transient long nestedUs;

    boolean isKernel() {
      return name.endsWith(KERNEL_SUFFIX) && args != null && args.provider != null;
    }
  }

  private static final class Details {
    @SerializedName("op_name")
    String opType;

    String provider;
  }

  private final Event[] events;

  OnnxTrace(File file) throws IOException {
    Event[] parsed = null;
    if (file.isFile()) { // A slim build may write none.
      try (Reader reader = Files.newBufferedReader(file.toPath())) {
        parsed = new Gson().fromJson(reader, Event[].class);
      }
    }
    events = parsed == null ? new Event[0] : parsed;
  }

  /** The counts are of nodes as run: a provider that compiles a whole partition runs it as one. */
  Backend backend(String requested) {
    Map<String, String> providers = new HashMap<>();
    Arrays.stream(events).filter(Event::isKernel).forEach(event -> providers.put(event.name, event.args.provider));
    if (providers.isEmpty()) {
      return new Backend(Backend.UNVERIFIED);
    }
    String provider = OnnxProviders.name(requested) + "ExecutionProvider";
    int delegated = (int) providers.values().stream().filter(provider::equalsIgnoreCase).count();
    Backend backend = new Backend(delegated > 0 ? requested : "cpu");
    backend.delegatedNodes = delegated;
    backend.totalNodes = providers.size();
    return backend;
  }

  /**
   * Of all runs but the first.
   *
   * @param graph the optimised graph's nodes, or none
   */
  List<Operator> operators(List<Node> graph) {
    OperatorTally tally = new OperatorTally();
    List<Event> kernels = new ArrayList<>();
    boolean warmed = false;
    for (Event event : events) {
      if (event.isKernel()) {
        kernels.add(event);
      } else if (event.name.equals("model_run")) {
        if (warmed) {
          addRun(kernels, graph, tally);
        }
        warmed = true;
        kernels.clear();
      }
    }
    return tally.operators();
  }

  private static void addRun(List<Event> kernels, List<Node> graph, OperatorTally tally) {
    markNested(kernels);
    int next = 0;
    for (Event event : kernels) {
      String name = event.name.substring(0, event.name.length() - KERNEL_SUFFIX.length());
      Operator operator = OperatorTally.operator(name, event.args.opType, event.args.provider);
      if (!event.nested && next < graph.size() && graph.get(next).isCalled(name)) {
        operator.place.input = OperatorTally.shortened(graph.get(next).firstInput);
        operator.place.output = OperatorTally.shortened(graph.get(next).firstOutput);
        next++;
      }
      operator.place.subgraph = event.nested ? 1 : 0;
      tally.add(event.nested + name, operator, 1000 * Math.max(0, event.durationUs - event.nestedUs));
    }
    tally.endInference();
  }

  /** An If or a Loop is written after the nodes that it ran, and its time includes theirs. */
  private static void markNested(List<Event> kernels) {
    Deque<Event> outermost = new ArrayDeque<>();
    for (Event event : kernels) {
      while (!outermost.isEmpty() && outermost.peek().startUs > event.startUs) {
        Event child = outermost.pop();
        child.nested = true;
        event.nestedUs += child.durationUs;
      }
      outermost.push(event);
    }
  }
}
