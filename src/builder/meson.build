# What reads the user's text and the engine's, and is tested without a node.
builder_parsers = files(
  'expand.c',
  'image/outline.c',
  'image/progress.c',
  'image/words.c',
)

executable(
  'space-builder',
  builder_parsers,
  'build.c',
  'cache.c',
  'log.c',
  'machine.c',
  'main.c',
  'queue.c',
  'steps.c',
  'systemd.c',
  'image/configuration.c',
  'image/dockerfile.c',
  'image/guest.c',
  'image/import.c',
  'image/layers.c',
  'image/login.c',
  dependencies: lib_service,
  install: true,
  install_dir: program_directory,
)
