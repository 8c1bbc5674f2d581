unit_suites += {'hdfs': files('address.c', 'datanode_reply.c', 'replies.c', 'transfer.c')}
