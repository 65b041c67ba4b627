service_sources += files(
  'checkpoints.c',
  'create.c',
  'lifetime.c',
  'placement.c',
)
