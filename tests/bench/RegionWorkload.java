import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.apache.commons.math3.distribution.ZipfDistribution;
import org.apache.commons.math3.random.Well19937c;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.KeyValue;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptor;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Durability;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.RegionInfoBuilder;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.fs.HFileSystem;
import org.apache.hadoop.hbase.io.Reference;
import org.apache.hadoop.hbase.io.hfile.BlockCache;
import org.apache.hadoop.hbase.io.hfile.BlockCacheFactory;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.regionserver.HRegion;
import org.apache.hadoop.hbase.regionserver.HStore;
import org.apache.hadoop.hbase.regionserver.HStoreFile;
import org.apache.hadoop.hbase.regionserver.StoreFileWriter;
import org.apache.hadoop.hbase.regionserver.throttle.NoLimitThroughputController;
import org.apache.hadoop.hbase.regionserver.throttle.PressureAwareCompactionThroughputController;
import org.apache.hadoop.hbase.regionserver.throttle.ThroughputController;
import org.apache.hadoop.hbase.util.CommonFSUtils;
import org.apache.hadoop.hbase.wal.WALFactory;

/**
 * Gets, Puts, flushes, compactions and splits on real regions without a server or a WAL, for
 * rows_compaction.py: RegionWorkload ROOT_URL MAIN_ROW_COUNT OTHER_ROW_COUNT.
 *
 * <p>There are two tables of Rows, and only the main one is written. Origin requests and bytes are
 * those of DelayedFileSystem, and are 0 on any other file system.
 */
public final class RegionWorkload {
  private static final double ZIPF_EXPONENT = 0.99;
  private static final int RUN_LENGTH = 200;
  private static final int READER_COUNT = 8;
  private static final int STEPS_PER_PERIOD = 8;

  /** A prime above any run count, which scatters the popular runs over the table. */
  private static final long SCATTER_FACTOR = 2_654_435_761L;

  private final Path root;
  private final Table mainTable;
  private final Table otherTable;
  private final ExecutorService readers = Executors.newFixedThreadPool(READER_COUNT);
  private final ExecutorService backgroundThreads = Executors.newCachedThreadPool();
  private long nextSeed;
  private ThroughputController throughputController = NoLimitThroughputController.INSTANCE;

  private Configuration conf;
  private ColumnFamilyDescriptor family;
  private FileSystem fileSystem;
  private WALFactory walFactory;
  private BlockCache blockCache;

  private final class Table {
    final TableName name;
    final int rowCount;

    /** By first row. While the table is closed, `regions` is empty. */
    final NavigableMap<Integer, RegionInfo> regionInfos = new TreeMap<>();
    final NavigableMap<Integer, HRegion> regions = new TreeMap<>();

    Table(String name, int rowCount) {
      this.name = TableName.valueOf(name);
      this.rowCount = rowCount;
      regionInfos.put(0, RegionInfoBuilder.newBuilder(this.name).setRegionId(1).build());
    }

    Path getFamilyDirectory(RegionInfo info) {
      Path region = new Path(CommonFSUtils.getTableDir(root, name), info.getEncodedName());
      return new Path(region, family.getNameAsString());
    }

    void writeInitialFile() throws IOException {
      var context = new HFileContextBuilder().withBlockSize(family.getBlocksize())
          .withCompression(family.getCompressionType())
          .withDataBlockEncoding(family.getDataBlockEncoding()).build();
      StoreFileWriter writer = new StoreFileWriter.Builder(conf, CacheConfig.DISABLED, fileSystem)
          .withOutputDir(getFamilyDirectory(regionInfos.get(0))).withFileContext(context)
          .withBloomType(family.getBloomFilterType()).withMaxKeyCount(rowCount).build();
      long timestamp = System.currentTimeMillis();
      for (int row = 0; row < rowCount; row++) {
        writer.append(
            new KeyValue(Rows.key(row), Rows.FAMILY, Rows.COLUMN, timestamp, Rows.value(row)));
      }
      writer.appendMetadata(0, true);
      writer.close();
    }

    @SuppressWarnings("deprecation") // Its successor needs a region server.
    void openRegions() throws IOException {
      var descriptor = TableDescriptorBuilder.newBuilder(name).setColumnFamily(family).build();
      for (var entry : regionInfos.entrySet()) {
        RegionInfo info = entry.getValue();
        HRegion region = new HRegion(CommonFSUtils.getTableDir(root, name),
            walFactory.getWAL(info), fileSystem, conf, info, descriptor, null);
        region.setBlockCache(blockCache);
        region.initialize();
        regions.put(entry.getKey(), region);
      }
    }

    void closeRegions() throws IOException {
      for (HRegion region : regions.values()) {
        region.close();
      }
      regions.clear();
    }

    /** Draws runs of rows by Zipf's law, and a row of each run uniformly. */
    int[] drawRows(int count) {
      var random = new Well19937c(nextSeed++);
      int runCount = rowCount / RUN_LENGTH;
      var ranks = new ZipfDistribution(random, runCount, ZIPF_EXPONENT);
      int[] rows = new int[count];
      Arrays.setAll(rows, _ ->
          (int) (ranks.sample() * SCATTER_FACTOR % runCount) * RUN_LENGTH
              + random.nextInt(RUN_LENGTH));
      return rows;
    }

    void putRow(int row) throws IOException {
      Put put = new Put(Rows.key(row)).addColumn(Rows.FAMILY, Rows.COLUMN, Rows.value(row));
      regions.floorEntry(row).getValue().put(put.setDurability(Durability.SKIP_WAL));
    }

    GetResult getRow(int row) throws IOException {
      long requestCount = DelayedFileSystem.getThreadRequestCount();
      long byteCount = DelayedFileSystem.getThreadByteCount();
      long startTime = System.nanoTime();
      Get get = new Get(Rows.key(row)).addColumn(Rows.FAMILY, Rows.COLUMN);
      byte[] value = regions.floorEntry(row).getValue().get(get).value();
      long latency = System.nanoTime() - startTime;
      if (!Arrays.equals(value, Rows.value(row))) {
        throw new IOException("row " + row + " of table " + name + " is missing or wrong");
      }
      return new GetResult(DelayedFileSystem.getThreadRequestCount() == requestCount,
          DelayedFileSystem.getThreadByteCount() - byteCount, latency);
    }
  }

  /** A Get is a hit if it made no request to the origin. */
  private record GetResult(boolean isHit, long originBytes, long latencyNanos) {}

  public record GetSummary(int count, double hitRatio, long originBytes, double p99Millis) {}

  /** `originBytes` are the compacting thread's. `outputBytes` include any concurrent flush. */
  public record CompactionResult(double seconds, long originBytes, long outputBytes) {}

  /** `compactionStarts` are indexes of the Gets at which the compactions were requested. */
  public record Timeline(List<GetSummary> windows, List<Integer> compactionStarts) {}

  private interface IndexedTask {
    void run(int index) throws Exception;
  }

  private RegionWorkload(String rootUrl, int mainRowCount, int otherRowCount) {
    root = new Path(rootUrl);
    mainTable = new Table("main", mainRowCount);
    otherTable = new Table("other", otherRowCount);
  }

  /** `settings` are HBase's and Hadoop's. `attributes` are those of both tables' family. */
  public void configure(Map<String, String> settings, Map<String, String> attributes)
      throws IOException {
    conf = HBaseConfiguration.create();
    CommonFSUtils.setRootDir(conf, root);
    CommonFSUtils.setFsDefault(conf, root);
    conf.setBoolean("hbase.regionserver.hlog.enabled", false);
    conf.setBoolean("hbase.hregion.memstore.mslab.enabled", false);
    // A minor compaction then selects all of the flushed files, and not the large one.
    conf.setInt("hbase.hstore.compaction.min", 2);
    conf.setInt("hbase.hstore.compaction.min.size", 1);
    conf.setInt("hbase.hstore.compaction.ratio", 3);
    settings.forEach(conf::set);
    var builder = ColumnFamilyDescriptorBuilder.newBuilder(Rows.FAMILY);
    attributes.forEach(builder::setValue);
    family = builder.build();
    fileSystem = new HFileSystem(conf, true);
    walFactory = new WALFactory(conf, "workload");
  }

  public void setOriginDelay(long micros) {
    DelayedFileSystem.setDelayMicros(micros);
  }

  /** Returns the bytes that all threads have read from the origin. */
  public long getOriginBytes() {
    return DelayedFileSystem.getCounters().get("bytes");
  }

  public void writeInitialFiles() throws IOException {
    mainTable.writeInitialFile();
    otherTable.writeInitialFile();
  }

  /** Opens both tables with a new, empty block cache. */
  public void openTables() throws IOException {
    blockCache = BlockCacheFactory.createBlockCache(conf);
    mainTable.openRegions();
    otherTable.openRegions();
  }

  public void closeTables() throws IOException {
    mainTable.closeRegions();
    otherTable.closeRegions();
    blockCache.shutdown();
    blockCache = null;
    System.gc(); // It frees an off-heap cache.
  }

  // Gets

  private void runInParallel(int count, IndexedTask task) throws Exception {
    AtomicInteger nextIndex = new AtomicInteger();
    Callable<Void> loop = () -> {
      for (int index; (index = nextIndex.getAndIncrement()) < count; ) {
        task.run(index);
      }
      return null;
    };
    for (Future<Void> reader : readers.invokeAll(Collections.nCopies(READER_COUNT, loop))) {
      reader.get();
    }
  }

  private static GetSummary summarizeGets(GetResult[] results) {
    long[] latencies = Arrays.stream(results).mapToLong(GetResult::latencyNanos).sorted().toArray();
    return new GetSummary(results.length,
        (double) Arrays.stream(results).filter(GetResult::isHit).count() / results.length,
        Arrays.stream(results).mapToLong(GetResult::originBytes).sum(),
        latencies[results.length * 99 / 100] / 1e6);
  }

  /** Makes `count` Gets on the main table, and half as many on the other one between them. */
  public Map<String, GetSummary> runGets(int count) throws Exception {
    int[] mainRows = mainTable.drawRows(count);
    int[] otherRows = otherTable.drawRows(count / 2);
    GetResult[] mainResults = new GetResult[mainRows.length];
    GetResult[] otherResults = new GetResult[otherRows.length];
    runInParallel(count, index -> {
      mainResults[index] = mainTable.getRow(mainRows[index]);
      if (index % 2 == 1) {
        otherResults[index / 2] = otherTable.getRow(otherRows[index / 2]);
      }
    });
    return Map.of("main", summarizeGets(mainResults), "other", summarizeGets(otherResults));
  }

  // Changes to the main table

  /** Rewrites `count` rows, which are drawn as for Gets, or else are evenly spaced. */
  public void putRows(int count, boolean isSkewed) throws IOException {
    int[] rows = mainTable.drawRows(count);
    for (int index = 0; index < count; index++) {
      mainTable.putRow(isSkewed ? rows[index] : (int) ((long) index * mainTable.rowCount / count));
    }
  }

  /** Keeps the garbage of earlier steps out of the next one's time. */
  public void collectGarbage() {
    System.gc();
  }

  /** From now on, limits compactions as a region server does by default while it is not behind. */
  public void limitCompactionThroughput() {
    var controller = new PressureAwareCompactionThroughputController();
    controller.setConf(conf);
    throughputController = controller;
  }

  /** Returns the seconds that it took. */
  public double flush() throws IOException {
    long startTime = System.nanoTime();
    for (HRegion region : mainTable.regions.values()) {
      region.flush(true);
    }
    return (System.nanoTime() - startTime) / 1e9;
  }

  /** Compacts each region, and then archives the inputs, which is not timed. */
  public CompactionResult compact(boolean isMajor) throws IOException {
    long byteCount = DelayedFileSystem.getThreadByteCount();
    long duration = 0;
    long outputBytes = 0;
    for (HRegion region : mainTable.regions.values()) {
      HStore store = region.getStore(Rows.FAMILY);
      List<HStoreFile> oldFiles = List.copyOf(store.getStorefiles());
      if (isMajor) {
        store.triggerMajorCompaction();
      }
      long startTime = System.nanoTime();
      region.compact(store.requestCompaction().orElseThrow(), store, throughputController);
      duration += System.nanoTime() - startTime;
      List<HStoreFile> newFiles = List.copyOf(store.getStorefiles());
      long keptCount = oldFiles.stream().filter(newFiles::contains).count();
      if (keptCount == oldFiles.size() || (keptCount == 0) != isMajor) {
        throw new IOException(
            "compact(isMajor=" + isMajor + ") turned " + oldFiles + " into " + newFiles);
      }
      outputBytes += newFiles.stream().filter(file -> !oldFiles.contains(file))
          .mapToLong(file -> file.getReader().length()).sum();
      store.closeAndArchiveCompactedFiles();
    }
    return new CompactionResult(duration / 1e9,
        DelayedFileSystem.getThreadByteCount() - byteCount, outputBytes);
  }

  /** Replaces the only region with two daughters, which hold references to its files. */
  public void split() throws IOException {
    int splitRow = mainTable.rowCount / 2;
    byte[] splitKey = Rows.key(splitRow);
    RegionInfo parent = mainTable.regionInfos.get(0);
    HStore store = mainTable.regions.get(0).getStore(Rows.FAMILY);
    List<Path> parentFiles = store.getStorefiles().stream().map(HStoreFile::getPath).toList();
    store.getCacheConfig().setEvictOnClose(true); // as a region server does for a split
    mainTable.closeRegions();

    for (boolean isTop : new boolean[] {false, true}) {
      var builder = RegionInfoBuilder.newBuilder(mainTable.name).setRegionId(2);
      RegionInfo daughter =
          (isTop ? builder.setStartKey(splitKey) : builder.setEndKey(splitKey)).build();
      Reference reference = isTop ? Reference.createTopReference(splitKey)
          : Reference.createBottomReference(splitKey);
      for (Path file : parentFiles) {
        String name = file.getName() + "." + parent.getEncodedName();
        reference.write(fileSystem, new Path(mainTable.getFamilyDirectory(daughter), name));
      }
      mainTable.regionInfos.put(isTop ? splitRow : 0, daughter);
    }
    mainTable.openRegions();
  }

  /**
   * Makes Gets on the main table at a fixed rate, with a Put after every fourth. Other threads
   * flush four times in each period, and in its middle compact: major and minor in turn. A period
   * and a window are numbers of Gets. The load pauses if those threads fall far behind.
   */
  public Timeline runTimeline(int periodCount, int periodLength, int windowLength,
      int getsPerSecond) throws Exception {
    int count = periodCount * periodLength;
    int stepLength = periodLength / STEPS_PER_PERIOD;
    int[] readRows = mainTable.drawRows(count);
    int[] writtenRows = mainTable.drawRows(count / 4);
    GetResult[] results = new GetResult[count];
    List<Integer> compactionStarts = new ArrayList<>();
    Future<?> flush = CompletableFuture.completedFuture(null);
    Future<?> compaction = flush;
    long startTime = System.nanoTime();
    for (int step = 0; step < periodCount * STEPS_PER_PERIOD; step++) {
      int firstIndex = step * stepLength;
      if (step % STEPS_PER_PERIOD == 1) {
        compaction.get();
      }
      if (step % 2 == 1) {
        flush.get();
        flush = backgroundThreads.submit(this::flush);
      } else if (step % STEPS_PER_PERIOD == STEPS_PER_PERIOD / 2) {
        boolean isMajor = compactionStarts.size() % 2 == 0;
        flush.get();
        compactionStarts.add(firstIndex);
        compaction = backgroundThreads.submit(() -> compact(isMajor));
      }
      runInParallel(stepLength, offset -> {
        int index = firstIndex + offset;
        long dueTime = startTime + index * 1_000_000_000L / getsPerSecond;
        LockSupport.parkNanos(dueTime - System.nanoTime());
        results[index] = mainTable.getRow(readRows[index]);
        if (index % 4 == 0) {
          mainTable.putRow(writtenRows[index / 4]);
        }
      });
    }
    flush.get();
    compaction.get();
    List<GetSummary> windows = new ArrayList<>();
    for (int start = 0; start + windowLength <= count; start += windowLength) {
      windows.add(summarizeGets(Arrays.copyOfRange(results, start, start + windowLength)));
    }
    return new Timeline(windows, compactionStarts);
  }

  public static void main(String[] args) {
    Commands.serve(
        () -> new RegionWorkload(args[0], Integer.parseInt(args[1]), Integer.parseInt(args[2])));
  }
}
