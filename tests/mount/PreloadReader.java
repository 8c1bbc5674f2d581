import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Random;
import java.util.Scanner;

/**
 * PreloadReader FILE ORIGINAL: for each way of reading that is named on its input, makes READS reads
 * of FILE that way, spawning a child halfway, checks them against ORIGINAL, and prints "right".
 */
public final class PreloadReader {
  private static final int READS = 200;
  private static final int LENGTH = 2000;

  private interface Source {
    /** Fills the buffer with the bytes at the offset. */
    void read(byte[] buffer, int offset) throws IOException;
  }

  private final Path path;
  private final byte[] expected;

  private PreloadReader(Path path, byte[] expected) {
    this.path = path;
    this.expected = expected;
  }

  public static void main(String[] arguments) throws Exception {
    var reader = new PreloadReader(Path.of(arguments[0]), Files.readAllBytes(Path.of(arguments[1])));
    for (var ways = new Scanner(System.in); ways.hasNext(); ) {
      reader.read(ways.next());
      System.out.println("right");
    }
  }

  private void read(String way) throws Exception {
    try (var channel = FileChannel.open(path);
        var stream = new FileInputStream(path.toFile());
        var file = new RandomAccessFile(path.toFile(), "r")) {
      switch (way) {
        case "FileChannel" -> check((to, at) -> channel.read(ByteBuffer.wrap(to), at));
        case "scattering" -> check((to, at) -> channel.position(at).read(halves(to)));
        case "FileInputStream" -> check((to, at) -> readAt(stream, to, at));
        case "RandomAccessFile" -> check((to, at) -> readAt(file, to, at));
        case "reopening" -> check(this::reopenAndRead);
        default -> throw new IllegalArgumentException(way);
      }
    }
  }

  private static ByteBuffer[] halves(byte[] buffer) {
    int half = buffer.length / 2;
    return new ByteBuffer[] {ByteBuffer.wrap(buffer, 0, half), ByteBuffer.wrap(buffer, half, half)};
  }

  private void readAt(InputStream stream, byte[] buffer, int offset) throws IOException {
    stream.skip(offset - (expected.length - stream.available()));
    stream.read(buffer);
  }

  private static void readAt(RandomAccessFile file, byte[] buffer, int offset) throws IOException {
    file.seek(offset);
    file.readFully(buffer);
  }

  private void reopenAndRead(byte[] buffer, int offset) throws IOException {
    try (var stream = new FileInputStream(path.toFile())) {
      readAt(stream, buffer, offset);
    }
  }

  private void check(Source source) throws Exception {
    var random = new Random(1);
    for (int i = 0; i < READS; i++) {
      byte[] buffer = new byte[LENGTH];
      int offset = random.nextInt(expected.length / 2);
      source.read(buffer, offset);
      if (!Arrays.equals(buffer, 0, LENGTH, expected, offset, offset + LENGTH)) {
        throw new AssertionError("wrong bytes at " + offset);
      }
      if (i == READS / 2 && new ProcessBuilder("true").start().waitFor() != 0) {
        throw new AssertionError("the child failed");
      }
    }
  }
}
