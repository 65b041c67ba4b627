service_sources += files(
  'command.c',
  'diff.c',
  'edit.c',
  'script.c',
  'search.c',
  'tree.c',
  'workspace.c',
)
