service_sources += files(
  'blobs.c',
  'builds.c',
  'catalog.c',
  'imports.c',
  'releases.c',
  'templates.c',
)
