package hfcache.hadoop;

import java.io.EOFException;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.util.List;
import java.util.function.IntFunction;
import org.apache.hadoop.fs.ByteBufferPositionedReadable;
import org.apache.hadoop.fs.ByteBufferReadable;
import org.apache.hadoop.fs.CanSetDropBehind;
import org.apache.hadoop.fs.CanSetReadahead;
import org.apache.hadoop.fs.CanUnbuffer;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSExceptionMessages;
import org.apache.hadoop.fs.FSInputStream;
import org.apache.hadoop.fs.FileRange;
import org.apache.hadoop.fs.StreamCapabilities;
import org.apache.hadoop.fs.statistics.IOStatistics;
import org.apache.hadoop.fs.statistics.IOStatisticsSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One version of a file, open both at the origin and in the cache. A read returns the cached prefix
 * of its range if there is one. Otherwise it reads the wrapped stream and submits those bytes.
 * Errors and the end of the file are the wrapped stream's. Positioned reads run in parallel.
 */
final class CachedInputStream extends FSInputStream implements ByteBufferReadable,
    ByteBufferPositionedReadable, CanSetDropBehind, CanSetReadahead, CanUnbuffer,
    IOStatisticsSource, StreamCapabilities {
  private static final Logger LOG = LoggerFactory.getLogger(CachedInputStream.class);

  /** Beyond this many bytes of hits, a new request to the origin costs less than reading them. */
  private static final int MAX_DISCARD_LENGTH = 1 << 20;

  private static final int MAX_STAGING_SIZE = 1 << 20;

  /** `hfcache run --no-cache-blocks` sets the variable, which the preload library parses alike. */
  private static final int DEFAULT_HINTS =
      System.getenv().getOrDefault("HFCACHE_NO_CACHE_BLOCKS", "").matches("([0fFnN].*)?") ? 0
          : Native.HINT_NO_CACHE_BLOCKS;

  /** For read-ahead, and for direct buffers where the wrapped stream reads only into arrays. */
  private static final ThreadLocal<byte[]> STAGING_ARRAY = new ThreadLocal<>();

  private final FSDataInputStream wrapped;
  private final boolean wrappedReadsBuffers;
  private final boolean wrappedPreadsBuffers;
  private final CacheClient client;
  private final FileHandle handle;
  private final Reference<?> registration;
  private final long size;

  /** Set for HBase's stream after a checksum failure: each read evicts its range, and misses. */
  private final boolean bypassesCache;

  private final StreamPurpose purpose;
  private volatile int hints;
  private volatile boolean isClosed;

  // The state of sequential reads, guarded by this.
  private long cursor;

  /** Whether only hits have moved `cursor` since the last sequential read of the wrapped stream. */
  private boolean isWrappedStreaming;

  CachedInputStream(FSDataInputStream wrapped, CacheClient client, String path, OriginFile file,
      StreamPurpose purpose) {
    this.wrapped = wrapped;
    this.client = client;
    this.purpose = purpose;
    bypassesCache = purpose == StreamPurpose.CHECKSUM_RETRY;
    wrappedReadsBuffers = wrapped.hasCapability(READBYTEBUFFER);
    wrappedPreadsBuffers = wrapped.hasCapability(PREADBYTEBUFFER);
    size = file.size;
    handle = client.openFile(path, file);
    applyPurpose(purpose);
    registration = client.registerStreamHandle(this, handle);
    client.startRequestedPrefetch(handle);
  }

  private void applyPurpose(StreamPurpose current) {
    hints = DEFAULT_HINTS | current.hints;
    handle.compactionThread = current == StreamPurpose.COMPACTION ? Thread.currentThread() : null;
  }

  // The cache. A range of memory is in `directBuffer`, or if that is null in `array`.

  /** Returns the length of the cached prefix, which is 0 for a miss. */
  private int readCached(long position, ByteBuffer directBuffer, byte[] array, int offset,
      int length) throws IOException {
    if (position < 0 || position >= size || length == 0) {
      return 0;
    }
    if (bypassesCache) {
      supplyTail();
      handle.evictRange(position, length);
      return 0;
    }
    int count = handle.readRange(position, directBuffer, array, offset, length, hints);
    if (count > 0) {
      return count;
    }
    boolean wasIdentified = supplyTail();
    client.startRequestedPrefetch(handle);
    return wasIdentified
        ? handle.readRange(position, directBuffer, array, offset, length, hints) : 0;
  }

  /** The same, and advances the position of `buffer`. */
  int readCached(long position, ByteBuffer buffer) throws IOException {
    if (buffer.isReadOnly()) {
      throw new ReadOnlyBufferException();
    }
    int start = buffer.position();
    int length = Math.max(0, buffer.limit() - start);
    int count = buffer.isDirect() ? readCached(position, buffer, null, start, length)
        : readCached(position, null, buffer.array(), buffer.arrayOffset() + start, length);
    buffer.position(start + count);
    return count;
  }

  private boolean supplyTail() throws InterruptedIOException {
    try {
      return handle.supplyTail(wrapped);
    } catch (InterruptedIOException e) {
      throw e;
    } catch (IOException e) {
      LOG.debug("Cannot read the tail of {}", handle.path, e); // The caller's range may be intact.
      return false;
    }
  }

  private boolean submitsReads() {
    return !bypassesCache && (hints & Native.HINT_COMPACTION) == 0;
  }

  /** Submits a read that returned `count`, and returns that. */
  private int submitRead(long position, ByteBuffer directBuffer, byte[] array, int offset,
      int count) {
    if (count > 0 && position + count <= size && submitsReads()) {
      handle.submitRange(position, directBuffer, array, offset, count, hints);
    }
    return count;
  }

  /** The same for the `count` bytes that precede the position of `buffer`. */
  int submitRead(long position, ByteBuffer buffer, int count) {
    int start = buffer.position() - count;
    if (start < 0) {
      return count;
    }
    return buffer.isDirect() ? submitRead(position, buffer, null, start, count)
        : submitRead(position, null, buffer.array(), buffer.arrayOffset() + start, count);
  }

  private static byte[] getStagingArray(int length) {
    byte[] array = STAGING_ARRAY.get();
    if (array == null || array.length < length) {
      array = new byte[2 * Integer.highestOneBit(Math.max(1, length - 1))];
      STAGING_ARRAY.set(array);
    }
    return array;
  }

  private static void checkBounds(byte[] array, int offset, int length) {
    if (offset < 0 || length < 0 || length > array.length - offset) {
      throw new IndexOutOfBoundsException(
          "offset " + offset + " and length " + length + " in an array of " + array.length);
    }
  }

  // Positioned reads

  @Override
  public int read(long position, byte[] array, int offset, int length) throws IOException {
    validatePositionedReadArgs(position, array, offset, length);
    checkBounds(array, offset, length);
    int count = readCached(position, null, array, offset, length);
    if (count > 0) {
      return count;
    }
    byte[] fetched = fetchWithReadAhead(position, length);
    if (fetched != null) {
      System.arraycopy(fetched, 0, array, offset, length);
      return length;
    }
    return submitRead(position, null, array, offset, fetchAt(position, array, offset, length));
  }

  @Override
  public int read(long position, ByteBuffer buffer) throws IOException {
    int count = readCached(position, buffer);
    if (count > 0) {
      return count;
    }
    int requestedLength = buffer.remaining();
    byte[] fetched = fetchWithReadAhead(position, requestedLength);
    if (fetched != null) {
      buffer.put(fetched, 0, requestedLength);
      return requestedLength;
    }
    if (wrappedPreadsBuffers) {
      count = wrapped.read(position, buffer);
    } else if (buffer.hasArray()) {
      int start = buffer.position();
      count = fetchAt(position, buffer.array(), buffer.arrayOffset() + start, buffer.remaining());
      buffer.position(start + Math.max(count, 0));
    } else {
      int length = Math.min(buffer.remaining(), MAX_STAGING_SIZE);
      byte[] array = getStagingArray(length);
      count = fetchAt(position, array, 0, length);
      buffer.put(array, 0, Math.max(count, 0));
    }
    return submitRead(position, buffer, count);
  }

  /**
   * Fetches and submits a missed range together with the bytes that the library expects this thread
   * to read next. Returns an array that starts with the range, or null if it was not fetched.
   */
  private byte[] fetchWithReadAhead(long position, int length) throws IOException {
    int totalLength = length + (submitsReads() ? handle.getReadAheadLength(position, length) : 0);
    if (totalLength == length) {
      return null;
    }
    byte[] array = getStagingArray(totalLength);
    try {
      wrapped.readFully(position, array, 0, totalLength);
    } catch (InterruptedIOException e) {
      throw e;
    } catch (IOException e) {
      LOG.debug("Cannot read ahead in {}", handle.path, e); // The caller's range may be intact.
      return null;
    }
    submitRead(position, null, array, 0, totalLength);
    return array;
  }

  /** Reads the whole range in one call, so that an object store's stream is locked only once. */
  private int fetchAt(long position, byte[] array, int offset, int length) throws IOException {
    if (position < 0 || position >= size || length == 0) {
      return wrapped.read(position, array, offset, length);
    }
    int count = (int) Math.min(length, size - position);
    wrapped.readFully(position, array, offset, count);
    return count;
  }

  @Override
  public void readFully(long position, ByteBuffer buffer) throws IOException {
    for (long start = position - buffer.position(); buffer.hasRemaining();) {
      if (read(start + buffer.position(), buffer) < 0) {
        throw new EOFException(FSExceptionMessages.EOF_IN_READ_FULLY);
      }
    }
  }

  @Override
  public void readVectored(List<? extends FileRange> ranges, IntFunction<ByteBuffer> allocate)
      throws IOException {
    if (!wrapped.hasCapability(VECTOREDIO)) {
      super.readVectored(ranges, allocate);
    } else if (isClosed || !VectoredRead.areRangesWithin(ranges, size)) {
      wrapped.readVectored(ranges, allocate);
    } else {
      VectoredRead.start(this, wrapped, ranges, allocate);
    }
  }

  @Override
  public int minSeekForVectorReads() {
    return wrapped.minSeekForVectorReads();
  }

  @Override
  public int maxReadSizeForVectorReads() {
    return wrapped.maxReadSizeForVectorReads();
  }

  // Sequential reads

  @Override
  public synchronized int read(byte[] array, int offset, int length) throws IOException {
    checkBounds(array, offset, length);
    if (length == 0) {
      return 0;
    }
    int count = readCached(cursor, null, array, offset, length);
    if (count == 0) {
      positionWrappedStream();
      count = submitRead(cursor, null, array, offset, wrapped.read(array, offset, length));
    }
    cursor += Math.max(count, 0);
    return count;
  }

  @Override
  public synchronized int read(ByteBuffer buffer) throws IOException {
    int count = readCached(cursor, buffer);
    if (count == 0 && buffer.hasRemaining()) {
      positionWrappedStream();
      count = submitRead(cursor, buffer, fetchNext(buffer));
    }
    cursor += Math.max(count, 0);
    return count;
  }

  @Override
  public int read() throws IOException {
    byte[] array = new byte[1];
    return read(array, 0, 1) < 0 ? -1 : array[0] & 0xff;
  }

  private int fetchNext(ByteBuffer buffer) throws IOException {
    if (wrappedReadsBuffers) {
      return wrapped.read(buffer);
    }
    int count;
    if (buffer.hasArray()) {
      int start = buffer.position();
      count = wrapped.read(buffer.array(), buffer.arrayOffset() + start, buffer.remaining());
      buffer.position(start + Math.max(count, 0));
    } else {
      int length = Math.min(buffer.remaining(), MAX_STAGING_SIZE);
      byte[] array = getStagingArray(length);
      count = wrapped.read(array, 0, length);
      buffer.put(array, 0, Math.max(count, 0));
    }
    return count;
  }

  /**
   * A seek can abort the request that is streaming from the origin. So a short run of hits is read
   * and discarded instead, or a scan of a partly cached file would be slower than a cold one.
   */
  private void positionWrappedStream() throws IOException {
    long gap = cursor - wrapped.getPos();
    if (isWrappedStreaming && gap > 0 && gap <= MAX_DISCARD_LENGTH && cursor < size) {
      wrapped.readFully(getStagingArray((int) gap), 0, (int) gap);
    } else if (gap != 0) {
      wrapped.seek(cursor);
    }
    isWrappedStreaming = true;
  }

  @Override
  public synchronized void seek(long position) throws IOException {
    if (isClosed || position < 0 || position > size) {
      wrapped.seek(position); // It decides whether that is an error.
    }
    isWrappedStreaming &= position == cursor;
    cursor = position;
  }

  @Override
  public synchronized long skip(long count) throws IOException {
    long skipped = Math.max(0, Math.min(count, size - cursor));
    seek(cursor + skipped);
    return skipped;
  }

  @Override
  public synchronized long getPos() {
    return cursor;
  }

  @Override
  public synchronized int available() throws IOException {
    if (isClosed) {
      return wrapped.available();
    }
    return (int) Math.max(0, Math.min(size - cursor, Integer.MAX_VALUE));
  }

  @Override
  public synchronized boolean seekToNewSource(long position) throws IOException {
    boolean hasNewSource = wrapped.seekToNewSource(position);
    if (hasNewSource) {
      cursor = position;
    }
    return hasNewSource;
  }

  // Hints and capabilities

  /** HBase sets it for a compaction's inputs, unless it is configured not to. */
  @Override
  public void setDropBehind(Boolean dropBehind) throws IOException {
    applyPurpose(Boolean.TRUE.equals(dropBehind) ? StreamPurpose.COMPACTION : purpose);
    if (wrapped.hasCapability(DROPBEHIND)) {
      wrapped.setDropBehind(dropBehind);
    }
  }

  @Override
  public void setReadahead(Long length) throws IOException {
    wrapped.setReadahead(length);
  }

  @Override
  public synchronized void unbuffer() {
    isWrappedStreaming = false;
    wrapped.unbuffer();
  }

  @Override
  public boolean hasCapability(String capability) {
    return capability.equalsIgnoreCase(PREADBYTEBUFFER)
        || capability.equalsIgnoreCase(READBYTEBUFFER) || capability.equalsIgnoreCase(DROPBEHIND)
        || wrapped.hasCapability(capability);
  }

  @Override
  public IOStatistics getIOStatistics() {
    return wrapped.getIOStatistics();
  }

  @Override
  public void close() throws IOException {
    isClosed = true;
    client.closeStreamHandle(registration);
    wrapped.close();
  }
}
