service_sources += files(
  'capture.c',
  'checkpoints.c',
  'create.c',
  'lifetime.c',
  'listing.c',
  'operations.c',
  'origin.c',
  'placement.c',
  'sandboxes.c',
  'spec.c',
  'within_bounds.c',
)
