unit_suites += {'config': files('budget.c', 'hbase_site.c', 'options.c', 'support.c')}
