package hfcache.hadoop;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.fs.FSDataInputStream;

/**
 * A struct hfc_file. Any thread may close it while others use it: the last call in progress frees
 * it, and later calls have no effect.
 */
final class FileHandle implements AutoCloseable {
  private static final long TAIL_RETRY_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final int CLOSED_BIT = Integer.MIN_VALUE;

  final String path;
  final OriginFile file;
  private final long address;

  /** The thread whose compaction reads through this handle, or null. */
  volatile Thread compactionThread;

  /** The number of calls in progress, and CLOSED_BIT. */
  private final AtomicInteger state = new AtomicInteger();

  private final AtomicLong nextTailAttemptTime = new AtomicLong(System.nanoTime());

  /** If the library rejects the file, the handle is closed from the start. */
  FileHandle(long client, String path, OriginFile file) {
    this.path = path;
    this.file = file;
    address = Native.openFile(client, Native.encode(path), file.toAttributes());
    if (address == 0) {
      state.set(CLOSED_BIT);
    }
  }

  private boolean acquire() {
    for (int current; (current = state.get()) >= 0;) {
      if (state.compareAndSet(current, current + 1)) {
        return true;
      }
    }
    return false;
  }

  private void release() {
    if (state.decrementAndGet() == CLOSED_BIT) {
      Native.closeFile(address);
    }
  }

  @Override
  public void close() {
    if (state.getAndUpdate(current -> current | CLOSED_BIT) == 0) {
      Native.closeFile(address);
    }
  }

  /** As Native.readRange(). */
  int readRange(long position, ByteBuffer directBuffer, byte[] array, int offset, int length,
      int hints) {
    if (!acquire()) {
      return 0;
    }
    try {
      return Native.readRange(address, position, directBuffer, array, offset, length, hints);
    } finally {
      release();
    }
  }

  int getReadAheadLength(long position, int length) {
    if (!acquire()) {
      return 0;
    }
    try {
      return Native.getReadAheadLength(address, position, length);
    } finally {
      release();
    }
  }

  /** As Native.submitRange(). */
  boolean submitRange(long position, ByteBuffer directBuffer, byte[] array, int offset, int length,
      int hints) {
    if (!acquire()) {
      return false;
    }
    try {
      return !file.mayHaveBeenReplaced()
          && Native.submitRange(address, position, directBuffer, array, offset, length, hints);
    } finally {
      release();
    }
  }

  void evictRange(long position, long length) {
    if (!acquire()) {
      return;
    }
    try {
      Native.evictRange(address, position, length);
    } finally {
      release();
    }
  }

  /** `output` is a struct hfc_file that was created with Native.CREATE_COMPACTION. */
  void declareInputOf(long output) {
    if (!acquire()) {
      return;
    }
    try {
      Native.declareCompactionInput(output, address);
    } finally {
      release();
    }
  }

  /** Asks the daemon whether its cache has no space for the prefetch of this file. */
  boolean isPrefetchPaused() {
    if (!acquire()) {
      return true;
    }
    try {
      return Native.isPrefetchPaused(address);
    } finally {
      release();
    }
  }

  boolean takePrefetchRequest() {
    if (!acquire()) {
      return false;
    }
    try {
      return Native.takePrefetchRequest(address);
    } finally {
      release();
    }
  }

  /**
   * Gives the daemon the tail of the file, if it needs that, and returns whether it took it. Only
   * one thread tries at a time, and no other waits for it. `stream` is a stream of the file.
   */
  boolean supplyTail(FSDataInputStream stream) throws IOException {
    if (!acquire()) {
      return false;
    }
    try {
      int length = Native.getRequiredTailLength(address);
      if (length == 0) {
        return false;
      }
      long now = System.nanoTime();
      long dueTime = nextTailAttemptTime.get();
      if (now - dueTime < 0
          || !nextTailAttemptTime.compareAndSet(dueTime, now + TAIL_RETRY_NANOS)) {
        return false;
      }
      byte[] tail = readTail(stream, length);
      if (tail == null || file.mayHaveBeenReplaced() || !Native.submitTail(address, tail)) {
        return false;
      }
      nextTailAttemptTime.set(now);
      return true;
    } finally {
      release();
    }
  }

  /** Returns null if the file has changed. */
  private byte[] readTail(FSDataInputStream stream, int length) throws IOException {
    byte[] tail = new byte[length];
    if (!file.needsSeparateTailStream()) {
      stream.readFully(file.size - length, tail);
      return tail;
    }
    try (FSDataInputStream tailStream = file.open()) {
      if (tailStream == null) {
        return null;
      }
      tailStream.readFully(file.size - length, tail);
      return tail;
    }
  }
}
