package dev.dgcloud.core;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * One launch, in a process that has run nothing yet. Its clock covers the runtimes' start-up, the loads and the first
 * results, and stops while the harness does work of its own.
 */
public final class Launch {
  static final String ORDER_FILE = "order.json";
  static final String ANSWER_FILE = "answer.json";

  /** The plan's libraries, by their places. */
  public interface Libraries {
    /** Does what an app would not have to, and returns what starts the library. */
    Callable<Adapter> prepare(int place) throws Exception;
  }

  static final class Order {
    int caseIndex;
    boolean isBaseline;

    /** The folder of the runtimes' caches, or null to do without. */
    String cache;
  }

  static final class Answer {
    Long firstResultNs;
    String error;
  }

  private final Order order;
  private final Libraries libraries;
  private final Map<Integer, Adapter> started = new HashMap<>();
  private int openedModels;
  private long spentNs;

  private Launch(Order order, Libraries libraries) {
    this.order = order;
    this.libraries = libraries;
  }

  /** Carries out the order in {@code folder}. The harness has unpacked the models under {@code harnessFolder}. */
  public static void answer(File folder, Bundle bundle, Libraries libraries, File harnessFolder) throws IOException {
    Answer answer = new Answer();
    try {
      Launch launch = new Launch(read(new File(folder, ORDER_FILE), Order.class), libraries);
      answer.firstResultNs = launch.time(bundle, harnessFolder, folder);
    } catch (Throwable error) {
      answer.error = Causes.describe(error);
    }
    write(new File(folder, ANSWER_FILE), answer);
  }

  static <T> T read(File file, Class<T> type) throws IOException {
    return Json.GSON.fromJson(new String(Files.readAllBytes(file.toPath()), StandardCharsets.UTF_8), type);
  }

  /** The other process sees all of it or nothing. */
  static void write(File file, Object document) throws IOException {
    Path draft = Paths.get(file + ".part");
    Files.write(draft, Json.GSON.toJson(document).getBytes(StandardCharsets.UTF_8));
    Files.move(draft, file.toPath(), StandardCopyOption.ATOMIC_MOVE);
  }

  private long time(Bundle bundle, File harnessFolder, File folder) throws Exception {
    List<Plan.Side> planned = bundle.plan.version(bundle.plan.cases.get(order.caseIndex), order.isBaseline);
    List<Adapter> adapters = new ArrayList<>();
    for (int place = 0; place < Math.max(1, bundle.listedLibraries()); place++) {
      adapters.add(new TimedLibrary(place));
    }
    Execution execution = Execution.forLaunch(bundle, adapters, harnessFolder);
    WalkInputs inputs = new WalkInputs(bundle);
    List<OpenSide> sides = new ArrayList<>();
    for (Plan.Side side : planned) {
      sides.add(new OpenSide(execution, side, inputs, Folders.emptied(new File(folder, "stage" + sides.size()))));
    }
    List<Session> sessions = new ArrayList<>();
    for (OpenSide side : sides) {
      sessions.add(timed(() -> side.loader.load(null)));
    }
    for (int place = 0; place < sides.size(); place++) {
      runOnce(sides.get(place), sessions.get(place));
    }
    if (order.cache != null) { // A runtime may finish writing its cache only now.
      sessions.forEach(Session::close);
    }
    return spentNs;
  }

  private void runOnce(OpenSide side, Session session) throws Exception {
    side.loader.activate();
    if (session instanceof Generator) {
      spentNs += ((Generator) session).generate(null).firstTokenNs;
      return;
    }
    timed(
        () -> {
          session.bind(side.firstInputs());
          return session.infer();
        });
  }

  private <T> T timed(Callable<T> work) throws Exception {
    Stopwatch watch = new Stopwatch();
    T result = work.call();
    spentNs += watch.nanos();
    return result;
  }

  /** Starts its library on the clock, and gives each model a cache of its own. */
  private final class TimedLibrary implements Adapter {
    private final int place;

    TimedLibrary(int place) {
      this.place = place;
    }

    @Override
    public String version() {
      return null;
    }

    @Override
    public Loader open(LoadRequest request) throws Exception {
      request.isLaunch = true;
      if (order.cache != null) {
        request.launchCache = new File(order.cache, Integer.toString(openedModels++));
        Files.createDirectories(request.launchCache.toPath());
      }
      if (!started.containsKey(place)) {
        started.put(place, timed(libraries.prepare(place)));
      }
      Loader loader = timed(() -> started.get(place).open(request));
      spentNs -= request.asideNs;
      return new CachedLoader(loader, request.launchCache);
    }
  }

  /** Every load goes through the launch's cache, a language model's too. */
  private static final class CachedLoader implements Loader {
    private final Loader loader;
    private final File cache;

    CachedLoader(Loader loader, File cache) {
      this.loader = loader;
      this.cache = cache;
    }

    @Override
    public Records.Backend observe() throws Exception {
      return loader.observe();
    }

    @Override
    public Session load(File unused) throws Exception {
      return loader.load(cache);
    }

    @Override
    public void activate() throws Exception {
      loader.activate();
    }
  }
}
