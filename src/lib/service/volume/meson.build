service_sources += files(
  'contents.c',
  'mounts.c',
  'volumes.c',
)
