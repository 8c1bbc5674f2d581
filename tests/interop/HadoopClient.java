import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.function.IntFunction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.client.HdfsDataInputStream;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.functional.FutureIO;

/** A user of Hadoop's FileSystem, for the plug-in's tests. Streams are known by number. */
public final class HadoopClient {
  private final List<FSDataInputStream> streams = new ArrayList<>();
  private final List<FileSystem> fileSystems = new ArrayList<>();
  private FSDataOutputStream output;

  private FileSystem createFileSystem(String url, Map<String, String> settings) throws IOException {
    Configuration conf = new Configuration();
    settings.forEach(conf::set);
    fileSystems.add(FileSystem.newInstance(URI.create(url), conf));
    return fileSystems.getLast();
  }

  /** An empty user is the JVM's own. */
  public int open(String url, String path, Map<String, String> settings, String user)
      throws Exception {
    PrivilegedExceptionAction<FSDataInputStream> open = () -> FutureIO.awaitFuture(
        createFileSystem(url, settings).openFile(new Path(path)).build());
    streams.add(user.isEmpty() ? open.run() : UserGroupInformation.createRemoteUser(user).doAs(open));
    return streams.size() - 1;
  }

  public void close(int stream) throws IOException {
    streams.get(stream).close();
  }

  public void closeAll() throws IOException {
    for (FSDataInputStream stream : streams) {
      stream.close();
    }
    streams.clear();
    for (FileSystem fileSystem : fileSystems) {
      fileSystem.close();
    }
    fileSystems.clear();
  }

  /** Drops a stream without closing it, and collects it. */
  public void leak(int stream) {
    streams.remove(stream);
    System.gc();
  }

  public boolean isCachedStream(int stream) {
    return streams.get(stream).getWrappedStream().getClass().getName().startsWith("hfcache.");
  }

  public long getReadStatistics(int stream) {
    return ((HdfsDataInputStream) streams.get(stream)).getReadStatistics().getTotalBytesRead();
  }

  public long countHedgedReads() {
    var fileSystem = (DistributedFileSystem) fileSystems.getLast();
    return fileSystem.getHedgedReadMetrics().getHedgedReadOps();
  }

  /** Returns the heap bytes that `count` rounds of positioned and sequential reads allocate. */
  public long measureAllocation(int stream, int count) throws IOException {
    FSDataInputStream in = streams.get(stream);
    ByteBuffer heap = ByteBuffer.allocate(4096);
    ByteBuffer direct = ByteBuffer.allocateDirect(4096);
    var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();
    for (int position = 0; position < count; position++) {
      in.readFully(position, heap.array());
      in.readFully(position, heap.clear());
      in.readFully(position, direct.clear());
      in.seek(position);
      in.readFully(heap.array());
      in.read(direct.clear());
    }
    return threads.getCurrentThreadAllocatedBytes() - before;
  }

  public void setDropBehind(int stream, boolean dropBehind) throws IOException {
    streams.get(stream).setDropBehind(dropBehind);
  }

  /** Makes one change through a file system. `argument` is a rename's target or a local file. */
  public void change(String url, Map<String, String> settings, String operation, String path,
      String argument) throws IOException {
    FileSystem fileSystem = createFileSystem(url, settings);
    boolean hasSucceeded = true;
    switch (operation) {
      case "rename" -> {
        fileSystem.mkdirs(new Path(argument).getParent());
        hasSucceeded = fileSystem.rename(new Path(path), new Path(argument));
      }
      case "delete" -> hasSucceeded = fileSystem.delete(new Path(path), true);
      case "touch" -> fileSystem.setTimes(new Path(path), 2000, -1);
      case "overwrite" -> {
        try (var output = fileSystem.create(new Path(path), true)) {
          Files.copy(Paths.get(argument), output);
        }
      }
      default -> throw new IllegalArgumentException(operation);
    }
    if (!hasSucceeded) {
      throw new IOException(operation + " of " + path + " failed");
    }
  }

  // Writing. There is one output stream at a time.

  public void createOutput(String url, Map<String, String> settings, String path,
      boolean usesBuilder) throws IOException {
    FileSystem fileSystem = createFileSystem(url, settings);
    output = usesBuilder ? fileSystem.createFile(new Path(path)).recursive().build()
        : fileSystem.create(new Path(path));
  }

  /** Uses HDFS's builder, as HBase does. An empty `ecPolicy` selects one replica on that port. */
  public void createHdfsOutput(String url, Map<String, String> settings, String path,
      int favoredPort, String ecPolicy) throws IOException {
    var fileSystem = (DistributedFileSystem) createFileSystem(url, settings);
    var builder = fileSystem.createFile(new Path(path)).recursive();
    if (ecPolicy.isEmpty()) {
      builder.replication((short) 1).storagePolicyName("WARM")
          .favoredNodes(new InetSocketAddress[] {new InetSocketAddress("127.0.0.1", favoredPort)});
    } else {
      builder.ecPolicyName(ecPolicy);
    }
    output = builder.build();
  }

  /** Writes a local file by each kind of write in turn, and returns the stream's position. */
  public long writeOutput(String copy) throws IOException {
    ByteBuffer source = ByteBuffer.wrap(Files.readAllBytes(Paths.get(copy)));
    Random random = new Random(1);
    while (source.remaining() > Long.BYTES) {
      output.write(source.get());
      output.writeLong(source.getLong());
      int length = Math.min(source.remaining(), random.nextInt(300_000));
      output.write(source.array(), source.position(), length);
      source.position(source.position() + length);
    }
    output.write(source.array(), source.position(), source.remaining());
    return output.getPos();
  }

  public void syncOutput() throws IOException {
    output.hflush();
    output.hsync();
  }

  /** Returns its type and capabilities, none of which the plug-in may change. */
  public List<Object> describeOutput() {
    return List.of(output instanceof HdfsDataOutputStream,
        output.getWrappedStream().getClass().getName(), output.hasCapability("hflush"),
        output.hasCapability("hsync"), output.hasCapability("dropbehind"));
  }

  public boolean isCachedOutput() {
    return output.getClass().getName().startsWith("hfcache.");
  }

  public void closeOutput() throws IOException {
    output.close();
  }

  /** Drops the stream without closing it, and collects it. */
  public void leakOutput() {
    output = null;
    System.gc();
  }

  /** Returns the replication, storage policy, erasure coding policy and DataNodes of a file. */
  public List<Object> getHdfsLayout(String url, String path) throws IOException {
    var fileSystem = (DistributedFileSystem) createFileSystem(url, Map.of());
    Path file = new Path(path);
    var ecPolicy = fileSystem.getErasureCodingPolicy(file);
    return List.of(fileSystem.getFileStatus(file).getReplication(),
        fileSystem.getStoragePolicy(file).getName(), ecPolicy == null ? "" : ecPolicy.getName(),
        fileSystem.getFileBlockLocations(file, 0, 1)[0].getNames());
  }

  /**
   * Reads the whole file in pieces, by each kind of read in turn, and compares it with a local
   * copy. Returns the number of bytes that came from the origin.
   */
  public long verify(int stream, String copy) throws IOException {
    FSDataInputStream in = streams.get(stream);
    byte[] expected = Files.readAllBytes(Paths.get(copy));
    long before = hdfsBytes();
    for (int position = 0, turn = 0, length; position < expected.length; position += length) {
      length = Math.min(50_000, expected.length - position);
      ByteBuffer piece = readPiece(in, position, length, turn++);
      if (!piece.equals(ByteBuffer.wrap(expected, position, length))) {
        throw new IOException("wrong bytes in " + length + " at " + position);
      }
    }
    return hdfsBytes() - before;
  }

  /** Compares the file with `copy` by consecutive positioned reads, and returns their count. */
  public int scanWithPositionedReads(int stream, String copy, int length) throws IOException {
    byte[] expected = Files.readAllBytes(Paths.get(copy));
    int readCount = expected.length / length;
    for (int index = 0; index < readCount; index++) {
      ByteBuffer piece = readPiece(streams.get(stream), index * length, length, index % 3);
      if (!piece.equals(ByteBuffer.wrap(expected, index * length, length))) {
        throw new IOException("wrong bytes in " + length + " at " + index * length);
      }
    }
    return readCount;
  }

  private static ByteBuffer readPiece(FSDataInputStream in, int position, int length, int turn)
      throws IOException {
    boolean isDirect = turn % 2 == 1;
    IntFunction<ByteBuffer> allocate = size ->
        (isDirect ? ByteBuffer.allocateDirect(size + 5) : ByteBuffer.allocate(size + 5))
            .slice(5, size);
    ByteBuffer buffer = allocate.apply(length);
    switch (turn % 8) {
      case 0 -> {
        in.readFully(position, buffer.array(), buffer.arrayOffset(), length);
        return buffer;
      }
      case 1, 2 -> in.readFully(position, buffer);
      case 3, 4 -> {
        in.seek(position);
        while (buffer.hasRemaining() && in.read(buffer) > 0) {}
      }
      case 5 -> {
        in.seek(position);
        return ByteBuffer.wrap(in.readNBytes(length));
      }
      default -> {
        FileRange range = FileRange.createFileRange(position, length);
        in.readVectored(List.of(range), allocate);
        return FutureIO.awaitFuture(range.getData());
      }
    }
    return buffer.flip();
  }

  /** What this JVM has read from DataNodes, or from any other origin. */
  @SuppressWarnings("deprecation") // Its successor counts only the first class for each scheme.
  public long hdfsBytes() {
    return FileSystem.getAllStatistics().stream().mapToLong(each -> each.getBytesRead()).sum();
  }

  /** Reads on from the stream's position. */
  public byte[] read(int stream, int length) throws IOException {
    return streams.get(stream).readNBytes(length);
  }

  public byte[] readAt(int stream, long position, int length) throws IOException {
    byte[] bytes = new byte[length];
    streams.get(stream).readFully(position, bytes);
    return bytes;
  }

  public void setTimes(String url, String path, long milliseconds) throws IOException {
    FileSystem.get(URI.create(url), new Configuration()).setTimes(new Path(path), milliseconds, -1);
  }

  /** Makes seeded calls of every kind, some out of range, and returns what came of each. */
  public List<String> exercise(int stream, int size, long seed, int calls) {
    Random random = new Random(seed);
    List<String> results = new ArrayList<>();
    for (int i = 0; i < calls; i++) {
      int[] positions = {random.nextInt(size), random.nextInt(size), size - 9, size, size + 1, -1};
      int[] lengths = {1, 33, 1 + random.nextInt(70_000), 1_500_000};
      Call call = Call.values()[random.nextInt(Call.values().length)];
      int position = positions[random.nextInt(positions.length)];
      int length = lengths[random.nextInt(lengths.length)];
      Object result;
      try {
        result = make(call, streams.get(stream), position, length, random.nextBoolean());
      } catch (IOException e) {
        result = e.getClass().getSimpleName();
      }
      results.add(call + " " + position + " " + length + ": " + result);
    }
    return results;
  }

  private enum Call {
    SEEK, SKIP, AVAILABLE, BYTE, ARRAY, BUFFER, ARRAY_AT, BUFFER_AT, BUFFER_FULLY_AT, HINTS
  }

  private static Object make(Call call, FSDataInputStream in, int at, int length, boolean direct)
      throws IOException {
    // The margins show a read that strays from its part of the buffer.
    ByteBuffer buffer =
        direct ? ByteBuffer.allocateDirect(length + 10) : ByteBuffer.allocate(length + 10);
    buffer.position(5).limit(5 + length);
    byte[] bytes = new byte[length + 10];
    Object result = null;
    switch (call) {
      case SEEK -> in.seek(at);
      case SKIP -> result = in.skip(length);
      case AVAILABLE -> result = in.available();
      case BYTE -> result = in.read();
      case ARRAY -> result = in.readNBytes(bytes, 5, length);
      case BUFFER -> {
        while (buffer.hasRemaining() && in.read(buffer) > 0) {}
      }
      case ARRAY_AT -> in.readFully(at, bytes, 5, length);
      case BUFFER_AT -> {
        while (buffer.hasRemaining() && in.read(at + buffer.position() - 5, buffer) > 0) {}
      }
      case BUFFER_FULLY_AT -> in.readFully(at, buffer);
      case HINTS -> {
        in.unbuffer();
        in.setDropBehind(direct);
        in.setReadahead(0L);
        result = in.hasCapability("in:preadbytebuffer") && in.hasCapability("in:unbuffer");
      }
    }
    return Arrays.asList(result, in.getPos(), buffer.position(), buffer.limit(),
        buffer.clear().hashCode(), Arrays.hashCode(bytes));
  }

  /** Closes the stream while four threads read it. Each must end with an IOException. */
  public List<String> closeDuringReads(int stream) throws Exception {
    CountDownLatch started = new CountDownLatch(4);
    List<FutureTask<String>> tasks = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      tasks.add(new FutureTask<>(() -> {
        try {
          while (true) {
            readAt(stream, 0, 4096);
            started.countDown();
          }
        } catch (IOException e) {
          return e.getMessage();
        }
      }));
      new Thread(tasks.getLast()).start();
    }
    started.await();
    close(stream);
    List<String> messages = new ArrayList<>();
    for (FutureTask<String> task : tasks) {
      messages.add(task.get());
    }
    return messages;
  }

  /** Four threads share the stream and check it against a local copy, under constant interrupts. */
  public void readUnderInterrupts(int stream, String copy, int reads) throws Exception {
    byte[] expected = Files.readAllBytes(Paths.get(copy));
    List<FutureTask<Void>> tasks = new ArrayList<>();
    List<Thread> threads = new ArrayList<>();
    for (int seed = 0; seed < 4; seed++) {
      Random random = new Random(seed);
      tasks.add(new FutureTask<>(() -> {
        for (int i = 0; i < reads; i++) {
          int at = random.nextInt(expected.length - 4096);
          if (!Arrays.equals(readAt(stream, at, 4096), 0, 4096, expected, at, at + 4096)) {
            throw new IOException("wrong bytes at " + at);
          }
        }
        return null;
      }));
      threads.add(new Thread(tasks.get(seed)));
    }
    threads.forEach(Thread::start);
    while (!tasks.stream().allMatch(FutureTask::isDone)) {
      threads.forEach(Thread::interrupt);
      Thread.sleep(1);
    }
    for (FutureTask<Void> task : tasks) {
      task.get();
    }
  }

  public static void main(String[] args) {
    Commands.serve(HadoopClient::new);
  }
}
