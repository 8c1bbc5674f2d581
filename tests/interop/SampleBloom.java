import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.util.BloomFilter;
import org.apache.hadoop.hbase.util.BloomFilterFactory;
import org.apache.hadoop.hbase.util.Bytes;

/** SampleBloom FILE: prints how many of a sample's rows pass its filter, then of as many others. */
public final class SampleBloom {
  public static void main(String[] args) throws IOException {
    Configuration conf = HBaseConfiguration.create();
    try (HFile.Reader reader =
        HFile.createReader(FileSystem.getLocal(conf), new Path(args[0]), conf)) {
      BloomFilter filter =
          BloomFilterFactory.createFromMeta(reader.getGeneralBloomFilterMetadata(), reader);
      for (String suffix : new String[] {"", "-absent"}) {
        long passed = 0;
        for (long row = 0; row < reader.getEntries(); row++) {
          byte[] key = Bytes.toBytes(String.format("row%013d%s", row, suffix));
          passed += filter.contains(key, 0, key.length, null) ? 1 : 0;
        }
        System.out.println(passed);
      }
    }
  }
}
