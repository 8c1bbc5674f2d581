unit_suites += {'reports': files('reports.c')}
