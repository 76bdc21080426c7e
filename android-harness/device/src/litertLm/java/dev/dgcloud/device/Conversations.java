package dev.dgcloud.device;

import dev.dgcloud.core.TextModel;
import dev.dgcloud.core.TextStream;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.stream.Collectors;

/** A bundle in LiteRT-LM's engine. Only a conversation can limit the tokens of an engine whose threads are set. */
final class Conversations implements TextModel {
  /** In place of the model's chat template, which would add tokens. */
  private static final String BARE_TEXT =
      "{% for message in messages %}{% if message.content is string %}{{ message.content }}"
          + "{% else %}{% for part in message.content %}{{ part.text }}{% endfor %}{% endif %}{% endfor %}";

  private final Object engine;
  private final Class<?> callbackType = Api.type("MessageCallback");
  private final Method create = Api.method("Engine", "createConversation", Api.type("ConversationConfig"));
  private final Method channels = Api.method("Message", "getChannels");
  private final Method send =
      Api.method(
          "Conversation", "sendMessageAsync", String.class, callbackType, Map.class,
          Api.type("RepetitionPenaltyConfig"), Api.type("NoRepeatNgramConfig"), Api.type("SuppressTokensConfig"));

  Conversations(Object engineConfig) throws Exception {
    engine = Api.make("Engine", engineConfig);
    Api.call(engine, "initialize");
  }

  @Override
  public void stream(String prompt, int mostTokens, int[] suppressed, TextStream into) throws Exception {
    Object config = Api.make("ConversationConfig");
    Api.set(config, "samplerConfig", Api.make("SamplerConfig", 1, 1.0, 1.0, 0));
    Api.set(config, "chatTemplate", BARE_TEXT);
    Api.set(config, "maxOutputToken", mostTokens);
    Api.set(config, "automaticToolCalling", false);
    Object suppressing = null;
    if (suppressed.length > 0) {
      suppressing = Api.make("SuppressTokensConfig", Arrays.stream(suppressed).boxed().collect(Collectors.toList()));
    }
    Object callback = callback(into);
    Object conversation = Reflection.call(create, engine, config);
    try {
      into.start();
      Reflection.call(send, conversation, prompt, callback, Collections.emptyMap(), null, null, suppressing);
      into.await();
      Object counted = Api.call(conversation, "getBenchmarkInfo");
      into.counted(
          (Integer) Api.call(counted, "getLastPrefillTokenCount"),
          (Integer) Api.call(counted, "getLastDecodeTokenCount"),
          (Double) Api.call(counted, "getLastPrefillTokensPerSecond"));
    } finally {
      Api.call(conversation, "close");
    }
  }

  @Override
  public void close() {
    try {
      Api.call(engine, "close");
    } catch (Exception error) {
      throw new IllegalStateException("LiteRT-LM's engine could not be closed", error);
    }
  }

  private Object callback(TextStream into) {
    InvocationHandler handler =
        (proxy, method, arguments) -> {
          switch (method.getName()) {
            case "onMessage":
              into.add(textOf(arguments[0]));
              return null;
            case "onDone":
              into.end(null);
              return null;
            case "onError":
              into.end((Throwable) arguments[0]);
              return null;
            default: // One of Object's.
              return method.invoke(into, arguments);
          }
        };
    return Proxy.newProxyInstance(callbackType.getClassLoader(), new Class<?>[] {callbackType}, handler);
  }

  /** A model's thinking comes in a channel of its own. */
  private String textOf(Object message) throws Exception {
    StringBuilder text = new StringBuilder(message.toString());
    ((Map<?, ?>) Reflection.call(channels, message)).values().forEach(text::append);
    return text.toString();
  }
}
