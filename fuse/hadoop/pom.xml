<?xml version="1.0" encoding="UTF-8"?>
<!-- What the plug-in is compiled against. Maven only fetches it: see meson.build. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>hfcache</groupId>
  <artifactId>hfcache-hadoop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- The oldest line of Hadoop that the plug-in supports. -->
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client-api</artifactId>
      <version>3.3.6</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
