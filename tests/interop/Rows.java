import java.nio.charset.StandardCharsets;
import java.util.SplittableRandom;

/** Rows that follow from their number, so that a reader can check them. Each is 290 bytes or so. */
final class Rows {
  static final byte[] FAMILY = {'f'};
  static final byte[] COLUMN = {'q'};
  private static final String[] STATES = {"placed", "paid", "packed", "shipped", "returned"};

  static byte[] key(long row) {
    byte[] key = "row0000000000".getBytes(StandardCharsets.US_ASCII);
    for (int i = key.length - 1; row > 0; i--, row /= 10) {
      key[i] += row % 10;
    }
    return key;
  }

  static byte[] value(long row) {
    SplittableRandom random = new SplittableRandom(row);
    StringBuilder json = new StringBuilder("{\"order\":").append(row);
    json.append(",\"customer\":\"").append(Long.toHexString(random.nextLong()));
    json.append("\",\"state\":\"").append(STATES[random.nextInt(STATES.length)]);
    json.append("\",\"lines\":[");
    for (int i = 0; i < 4; i++) {
      json.append(i == 0 ? "" : ",").append("{\"item\":").append(random.nextInt(100_000));
      json.append(",\"quantity\":").append(1 + random.nextInt(9));
      json.append(",\"cents\":").append(random.nextInt(50_000)).append('}');
    }
    return json.append("]}").toString().getBytes(StandardCharsets.US_ASCII);
  }
}
