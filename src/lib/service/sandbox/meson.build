service_sources += files(
  'capture.c',
  'checkpoints.c',
  'create.c',
  'lifetime.c',
  'placement.c',
)
