api_sources += files(
  'checkpoints.c',
  'create.c',
  'operations.c',
  'sandboxes.c',
  'stats.c',
  'volumes.c',
)
