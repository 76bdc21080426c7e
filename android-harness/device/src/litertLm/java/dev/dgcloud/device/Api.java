package dev.dgcloud.device;

import dev.dgcloud.core.Unsupported;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;

/** LiteRT-LM's classes, by name. They are built for Java 21, so JDK 17 cannot compile against them. */
final class Api {
  private static final String PACKAGE = "com.google.ai.edge.litertlm.";

  private Api() {}

  static Class<?> type(String name) throws Unsupported {
    try {
      return Class.forName(PACKAGE + name);
    } catch (ClassNotFoundException absent) {
      throw lacking(name);
    }
  }

  /** Calls the public constructor with this many parameters. */
  static Object make(String name, Object... arguments) throws Exception {
    for (Constructor<?> constructor : type(name).getConstructors()) {
      if (constructor.getParameterCount() == arguments.length && !constructor.isSynthetic()) {
        return constructor.newInstance(arguments);
      }
    }
    throw lacking("constructor of " + name);
  }

  /** Sets one property of a configuration. Releases add to its constructors, but keep the properties' names. */
  static void set(Object config, String property, Object value) throws Unsupported, IllegalAccessException {
    try {
      Field field = config.getClass().getDeclaredField(property);
      field.setAccessible(true);
      field.set(config, value);
    } catch (NoSuchFieldException absent) {
      throw lacking(config.getClass().getSimpleName() + "." + property);
    }
  }

  static Object constant(String owner, String name) throws Unsupported, ReflectiveOperationException {
    return type(owner).getField(name).get(null);
  }

  static Method method(String owner, String name, Class<?>... parameters) throws Unsupported {
    Method method = Reflection.find(type(owner), name, parameters);
    if (method == null) {
      throw lacking(owner + "." + name);
    }
    return method;
  }

  static Object call(Object target, String name) throws Exception {
    return Reflection.call(method(target.getClass().getSimpleName(), name), target);
  }

  private static Unsupported lacking(String what) {
    return new Unsupported("This release of LiteRT-LM has no " + what + "; dgcloud was tested with 0.19.0");
  }
}
