service_sources += files(
  'volumes.c',
)
