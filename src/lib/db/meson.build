db_sources = files(
  'cache.c',
  'connection.c',
  'db.c',
  'listener.c',
  'pool_size.c',
  'row_store.c',
)

needs = [lib_rack, dependency('libpq')]
db_archive = static_library('db', db_sources, dependencies: needs)
lib_db = declare_dependency(link_with: db_archive, dependencies: needs)
