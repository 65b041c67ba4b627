api_sources += files(
  'listing.c',
  'sandboxes.c',
  'snapshots.c',
  'volumes.c',
)
