service_sources += files(
  'blobs.c',
  'builds.c',
  'catalog.c',
  'releases.c',
  'templates.c',
)
