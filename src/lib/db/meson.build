db_sources = files(
  'connection.c',
  'db.c',
  'pool_size.c',
)

needs = [lib_rack, dependency('libpq')]
db_archive = static_library('db', db_sources, dependencies: needs)
lib_db = declare_dependency(link_with: db_archive, dependencies: needs)
