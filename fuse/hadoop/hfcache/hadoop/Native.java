package hfcache.hadoop;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;

/**
 * The binding of libhfcache, in jni.c. hfcache.h documents the function of each name. Paths are
 * UTF-8, and `attributes` come from OriginFile.toAttributes(). Call nothing unless
 * NativeLoader.isLoaded().
 */
final class Native {
  static final int HINT_NO_CACHE_BLOCKS = 1;
  static final int HINT_SCAN = 2;
  static final int HINT_PREFETCH = 4;
  static final int HINT_COMPACTION = 8;

  static final int CREATE_ENCRYPTED = 1;
  static final int CREATE_COMPACTION = 2;

  private Native() {}

  static byte[] encode(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String decode(byte[] utf8) {
    return new String(utf8, StandardCharsets.UTF_8);
  }

  /** Returns the client, or 0. */
  static native long connect(byte[] daemon, byte[] origin);

  /** Stores may_insert and change_count in `result`. Returns why it is detached, or null. */
  static native byte[] getClientStatus(long client, long[] result);

  static native boolean flushClient(long client);

  static native long hashVersion(long previous, byte[] bytes);

  static native long hashHdfsBlock(long previous, String poolId, long blockId,
      long generationStamp, long length);

  /** Returns the file, or 0. */
  static native long openFile(long client, byte[] path, long[] attributes);

  static native void closeFile(long file);

  static native int getRequiredTailLength(long file);

  static native boolean submitTail(long file, byte[] tail);

  /**
   * Reads into `directBuffer`, or if that is null into `array`. The caller must have checked
   * `offset` and `length` against its bounds.
   */
  static native int readRange(long file, long position, ByteBuffer directBuffer, byte[] array,
      int offset, int length, int hints);

  static native int getReadAheadLength(long file, long position, int length);

  /** Takes the arguments of readRange(). Returns whether the daemon will get the bytes. */
  static native boolean submitRange(long file, long position, ByteBuffer directBuffer,
      byte[] array, int offset, int length, int hints);

  static native void evictRange(long file, long position, long length);

  static native boolean takePrefetchRequest(long file);

  static native boolean isPrefetchPaused(long file);

  /** Returns the file, or 0. */
  static native long createFile(long client, byte[] path, int flags);

  static native void declareCompactionInput(long output, long input);

  /** Submits at most 1 MiB of a created file. Returns false if the file can no longer be cached. */
  static native boolean submitBatch(long file, long position, byte[] array, int length);

  static native void commitFile(long file, byte[] path, long[] attributes);

  static native void reportFileRename(long client, byte[] from, long[] oldAttributes, byte[] to,
      long[] newAttributes);

  static native void reportDirectoryRename(long client, byte[] from, byte[] to);

  static native void reportDeletion(long client, byte[] path);

  /** Stores is_schema and version in `result`. Returns the directory, or null if none is due. */
  static native byte[] takePolicyQuery(long client, long[] result);

  static native void answerPolicyQuery(long client, byte[] directory, long version, byte[] answer);
}
