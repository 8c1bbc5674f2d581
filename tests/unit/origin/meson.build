scratch_origin = files('scratch.c')
unit_suites += {'origin': scratch_origin + files('test_directory.c')}
