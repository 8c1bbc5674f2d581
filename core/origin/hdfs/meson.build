core_sources += files('address.c', 'datanodes.c', 'files.c', 'http.c', 'listing.c', 'origin.c',
  'owners.c', 'reader.c', 'replies.c', 'transfer.c', 'webhdfs.c', 'xattrs.c')
core_dependencies += dependency('libcurl', version: '>= 7.85')
