<?xml version="1.0" encoding="UTF-8"?>
<!-- Hadoop's native library is not on Maven Central, so these codecs come from HBase's modules. -->
<configuration>
  <property>
    <name>hbase.io.compress.zstd.codec</name>
    <value>org.apache.hadoop.hbase.io.compress.zstd.ZstdCodec</value>
  </property>
  <property>
    <name>hbase.io.compress.snappy.codec</name>
    <value>org.apache.hadoop.hbase.io.compress.xerial.SnappyCodec</value>
  </property>
</configuration>
