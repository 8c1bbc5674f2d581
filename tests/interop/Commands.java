import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * Lets java.Program call the public methods of an object.
 *
 * <p>Each line of input is a JSON array: a method's name, then its arguments. Each line of output
 * is {"value": ...} or {"error": ...}. The JVM ends with the input.
 */
final class Commands {
  private static final ObjectMapper JSON = new ObjectMapper();

  static void serve(Callable<Object> make) {
    PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    try {
      Object target = make.call();
      var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
      for (String line; (line = input.readLine()) != null; ) {
        answers.println(JSON.writeValueAsString(answer(target, line)));
      }
    } catch (Throwable e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  private static Map<String, Object> answer(Object target, String line) throws Exception {
    Object[] words = JSON.readValue(line, Object[].class);
    Method method =
        Arrays.stream(target.getClass().getMethods())
            .filter(candidate -> candidate.getName().equals(words[0]))
            .findFirst()
            .orElseThrow();
    Object[] arguments = new Object[words.length - 1];
    Type[] types = method.getGenericParameterTypes();
    Arrays.setAll(arguments, i -> JSON.convertValue(words[i + 1], JSON.constructType(types[i])));
    try {
      return Collections.singletonMap("value", method.invoke(target, arguments));
    } catch (InvocationTargetException e) {
      e.getCause().printStackTrace();
      return Map.of("error", e.getCause().toString());
    }
  }
}
